# yaml-language-server: $schema=playbook.schema.json
# Cuts a node off the network, on any cloud and with no credentials for it. It needs --image; see docs/node-loss.md.
version: 1
name: node-death
hypothesis: When a node dies, checkout fails for under a minute.
targets:
  - service: checkout
steps:
  - isolate:
      nodes: {hosting: checkout} # for a zone: {zone: NAME, count: all}, with `parallel: true` and `safety.max_nodes`
      hold: 2m # too short for the pods to be replaced, or for a cloud to repair the node
      namespace: kube-system # one that admits a pod with the host's network and NET_ADMIN
objectives:
  max_gap: 1m # by default, Kubernetes takes about 50 s to notice
abort:
  gap: 90s
safety:
  allow_isolate: true
