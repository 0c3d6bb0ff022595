version: 1
name: lab-node-death
hypothesis: When a node dies, checkout fails for under a minute and is whole again within 8.
targets:
- service: checkout
steps:
- kill:
    nodes:
      hosting: checkout
    command:
    - examples/lab/lab
    - kill
    - '{node}'
    undo:
    - examples/lab/lab
    - start
    - '{node}'
    timeout: 30s
recovery:
  settle: 10s
  timeout: 10m
objectives:
  max_gap: 1m
  max_convergence: 8m
abort:
  gap: 3m
