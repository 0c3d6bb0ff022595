# yaml-language-server: $schema=playbook.schema.json
# Deletes a Node object, as a cloud controller does when its machine is gone.
# This cannot be undone: the Node returns only when its kubelet restarts.
version: 1
name: delete-node
hypothesis: Checkout has all its endpoints again within 2 minutes of losing a Node object.
targets:
  - service: checkout
steps:
  - delete_node:
      nodes: {hosting: checkout}
objectives:
  max_convergence: 2m # endpoints take 40 to 80 s to react
safety:
  allow_delete: true
