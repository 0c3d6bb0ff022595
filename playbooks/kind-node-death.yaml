# yaml-language-server: $schema=playbook.schema.json
# Freezes a kind node's container, which keeps its address. Not run against kind.
version: 1
name: kind-node-death
hypothesis: When a node dies, checkout fails for under a minute and is whole again within 8.
targets:
  - service: checkout
    via: api-proxy # a ClusterIP is out of the host's reach
steps:
  - kill:
      nodes: {hosting: checkout}
      command: [docker, pause, "{node}"]
      undo: [docker, unpause, "{node}"]
      timeout: 1m
recovery: {settle: 10s, timeout: 10m}
objectives:
  max_gap: 1m # by default, Kubernetes takes about 50 s to notice
  max_convergence: 8m # and waits 5 more minutes before it replaces the pods
abort:
  gap: 3m
