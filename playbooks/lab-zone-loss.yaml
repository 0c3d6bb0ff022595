# yaml-language-server: $schema=playbook.schema.json
# Loses every node of a zone at once. For a cloud, take `command` and `undo` from its node-death playbook.
# Run it from the repository's root, under `examples/lab/lab exec`.
version: 1
name: lab-zone-loss
hypothesis: Checkout fails for under a minute when zone-1 goes dark.
targets:
  - service: checkout
steps:
  - kill:
      nodes: {zone: zone-1, count: all}
      parallel: true
      command: [examples/lab/lab, kill, "{node}"]
      undo: [examples/lab/lab, start, "{node}"]
objectives:
  max_gap: 1m
  max_convergence: 8m
abort:
  gap: 3m
safety:
  max_nodes: 3 # a larger zone is refused
