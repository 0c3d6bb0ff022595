# yaml-language-server: $schema=playbook.schema.json
# Powers off an AKS node's scale set instance, with no shutdown. Not run against AKS: try it on a test cluster first.
# The provider ID is azure:///subscriptions/S/resourceGroups/G/providers/.../virtualMachines/N.
version: 1
name: aks-node-death
hypothesis: When a node dies, checkout fails for under a minute and is whole again within 8.
targets:
  - service: checkout
    url: https://shop.example.com/cart
steps:
  - kill:
      nodes: {hosting: checkout}
      command:
        - sh
        - -c
        - az rest --method post --url "${1#azure://}/poweroff?skipShutdown=true&api-version=2024-07-01"
        - sh
        - "{provider_id}"
      undo:
        - sh
        - -c
        - az rest --method post --url "${1#azure://}/start?api-version=2024-07-01"
        - sh
        - "{provider_id}"
      timeout: 5m
recovery: {settle: 10s, timeout: 10m}
objectives:
  max_gap: 1m # by default, Kubernetes takes about 50 s to notice
  max_convergence: 8m # and waits 5 more minutes before it replaces the pods
abort:
  gap: 3m
