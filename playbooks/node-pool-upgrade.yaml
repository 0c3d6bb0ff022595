# yaml-language-server: $schema=playbook.schema.json
# Rehearses a node pool upgrade: each worker is drained, recovered from and handed back in turn.
version: 1
name: node-pool-upgrade
hypothesis: Checkout drops no request while every worker is drained in turn.
targets:
  - {name: new-clients, service: checkout, rate: 200}
  # Long-lived clients keep their connections, and fail in other ways.
  - {name: old-clients, service: checkout, connections: reused, pool: 8}
steps:
  - drain:
      nodes: {labels: "!node-role.kubernetes.io/control-plane", count: all}
      timeout: 10m
      delete_emptydir_data: true # as a managed upgrade does
objectives:
  max_convergence: 2m
abort:
  gap: 30s
  max_duration: 2h
