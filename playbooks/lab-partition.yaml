# yaml-language-server: $schema=playbook.schema.json
# Cuts a node of the lab off the network for 20 s, which is too short for Kubernetes to notice.
# Run it from the repository's root, under `examples/lab/lab exec`.
version: 1
name: lab-partition
hypothesis: Checkout stops failing as soon as a short partition heals.
targets:
  - service: checkout
steps:
  - kill:
      nodes: {hosting: checkout}
      command: [examples/lab/lab, cut, "{node}"]
      undo: [examples/lab/lab, mend, "{node}"]
      hold: 20s # the undo runs then, recovered or not
recovery: {allow_assisted: true}
objectives:
  max_gap: 25s
