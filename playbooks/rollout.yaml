# yaml-language-server: $schema=playbook.schema.json
# Measures a command of your own: here, a rolling restart.
version: 1
name: rollout
hypothesis: Restarting checkout drops no request.
targets:
  - {service: checkout, rate: 200}
steps:
  # The command uses its own kubeconfig and context, whatever gameday's --context says.
  - exec:
      command: [sh, -c, kubectl rollout restart deployment/checkout && kubectl rollout status deployment/checkout]
      timeout: 5m
