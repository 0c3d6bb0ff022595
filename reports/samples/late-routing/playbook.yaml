version: 1
name: every-node
hypothesis: Every node stops sending requests to a drained pod before it exits.
targets:
- service: checkout
  rate: 150
  backend_header: X-Pod
probes:
  from: nodes
  max: 20
baseline: 5s
steps:
- drain:
    nodes:
      hosting: checkout
recovery:
  settle: 5s
  timeout: 1m
abort:
  gap: 20s
safety:
  max_nodes: 1
