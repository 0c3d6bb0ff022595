# yaml-language-server: $schema=playbook.schema.json
# The first drill to run: drain the node that holds most of a Service's pods.
# The demo runs it on the lab. `gameday init` writes one like it for your own Service.
version: 1
name: checkout-drain
hypothesis: Draining the node with the most checkout pods drops no request.
targets:
  - name: checkout
    service: checkout # in the context's namespace; write shop/checkout for another
    path: /
    rate: 200 # a request every 5 ms; a shorter gap can slip through
    timeout: 1s
baseline: 5s # must be healthy before anything is touched
steps:
  - drain:
      nodes: {hosting: checkout}
      timeout: 2m
# The node stays cordoned until the Service has recovered without it.
recovery: {settle: 5s, timeout: 1m}
# With neither max_gap nor min_availability, one failed request fails the drill.
objectives:
  max_convergence: 30s
abort:
  gap: 60s
safety:
  max_nodes: 1
  allow_fix: true # lets `gameday prove` try a fix
