# yaml-language-server: $schema=playbook.schema.json
# Cuts the power to a node of the lab. From the repository's root, with the lab up:
#   examples/lab/lab exec gameday run playbooks/lab-node-death.yaml
version: 1
name: lab-node-death
hypothesis: When a node dies, checkout fails for under a minute and is whole again within 8.
targets:
  - service: checkout
steps:
  - kill:
      nodes: {hosting: checkout}
      command: [examples/lab/lab, kill, "{node}"]
      undo: [examples/lab/lab, start, "{node}"]
      timeout: 30s
recovery: {settle: 10s, timeout: 10m}
objectives:
  max_gap: 1m # by default, Kubernetes takes about 50 s to notice
  max_convergence: 8m # and waits 5 more minutes before it replaces the pods
abort:
  gap: 3m
