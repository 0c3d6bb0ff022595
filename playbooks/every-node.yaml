# yaml-language-server: $schema=playbook.schema.json
# Drain a node while a probe on every node sends requests, to find one whose routing lags.
# It needs --image or GAMEDAY_IMAGE; `gameday image push` makes the image.
version: 1
name: every-node
hypothesis: Every node stops sending requests to a drained pod before it exits.
targets:
  - service: checkout
    rate: 150 # shared among the probes
    backend_header: X-Pod # names the pod that answered, which times each node's last request to it
probes: {from: nodes, max: 20}
baseline: 5s
steps:
  - drain:
      nodes: {hosting: checkout}
recovery: {settle: 5s, timeout: 1m}
abort:
  gap: 20s
safety:
  max_nodes: 1
