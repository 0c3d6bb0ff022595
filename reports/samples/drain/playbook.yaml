version: 1
name: checkout-drain
hypothesis: Draining the node with the most checkout pods drops no request.
targets:
- name: checkout
  service: checkout
  path: /
  rate: 200
  timeout: 1s
baseline: 5s
steps:
- drain:
    nodes:
      hosting: checkout
    timeout: 2m
recovery:
  settle: 5s
  timeout: 1m
objectives:
  max_convergence: 30s
abort:
  gap: 60s
safety:
  max_nodes: 1
  allow_fix: true
