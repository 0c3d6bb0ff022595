# Fails a pull request that makes a service take a node drain worse than its base branch does.
# Copy it to .github/workflows/. It has not been run on GitHub.
#
# It expects your manifests in deploy/, a playbook at gameday/drain.yaml with no cluster guard, and a
# repository variable GAMEDAY_SOURCE: gameday's git URL, with #TAG to pin a version.
name: Game day

on:
  pull_request:
    paths: [deploy/**]

permissions:
  contents: read

jobs:
  drain:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {path: after}
      - uses: actions/checkout@v4
        with: {path: before, ref: "${{ github.event.pull_request.base.sha }}"}

      - name: Build gameday
        env:
          SOURCE: ${{ vars.GAMEDAY_SOURCE }}
        run: |
          docker build -t gameday:ci "$SOURCE"
          mkdir -p "$RUNNER_TEMP/bin"
          docker cp "$(docker create gameday:ci):/usr/local/bin/gameday" "$RUNNER_TEMP/bin/"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Start a cluster
        run: |
          kind create cluster --wait 2m --config - <<END
          kind: Cluster
          apiVersion: kind.x-k8s.io/v1alpha4
          nodes: [{role: control-plane}, {role: worker}, {role: worker}, {role: worker}, {role: worker}]
          END
          kind load docker-image gameday:ci

      - name: Drill the base branch, then the pull request
        run: |
          for side in before after; do
            # Deployed afresh, since a drain scatters the pods and would flatter the second drill.
            kubectl apply -f "$side/deploy/"
            kubectl wait deployments --all -A --for=condition=Available --timeout=5m
            sleep 10
            # The base branch's playbook judges both. Exit 1 is a missed objective, which `compare` weighs.
            gameday run before/gameday/drain.yaml --yes --in-cluster --image gameday:ci \
              --repeat 3 --out "reports/$side" || [ $? = 1 ]
            kubectl delete -f "$side/deploy/" --cascade=foreground
          done

      - name: Compare # exits 1 if worse, and 5 if the runs are not comparable
        run: gameday compare reports/before reports/after --format markdown >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: gameday-reports, path: reports/}
