# kubectl --context=demo create --dry-run=client --validate=false -f fixes.yaml -l 'created-by!=gameday' -o jsonpath='{.metadata.namespace} {.kind}/{.metadata.name} {@}{"\n"}' | while read -r ns object patch; do kubectl --context=demo -n "$ns" patch "$object" -p "$patch"; done; kubectl --context=demo apply -f fixes.yaml -l created-by=gameday
# Apply the file with that line, and not with a plain `kubectl apply`: its patches hold only the fields that change.
# Put them into your own manifests too, or the next deploy takes them out.
---
# Deployment default/checkout: It made requests to checkout fail.
# It needs a rule that spreads it over nodes, a preference for different zones, a budget that lets one pod go at a time, and a preStop sleep of 5 s (a usual time, since none was measured).
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: default}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: checkout}}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: checkout}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: app
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, namespace: default, labels: {created-by: gameday}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: checkout}}
