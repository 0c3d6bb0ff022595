# yaml-language-server: $schema=playbook.schema.json
# Ends every pod of a node at once, whatever their budgets, as a cloud does when it takes a spot machine back.
version: 1
name: spot-reclaim
hypothesis: Checkout drops no request when one of its nodes is reclaimed.
targets:
  - service: checkout
steps:
  - preempt:
      nodes: {hosting: checkout}
      grace: 15s # what GKE gives ordinary pods
abort:
  gap: 1m
safety:
  allow_preempt: true
