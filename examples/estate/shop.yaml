# yaml-language-server: $schema=../../playbooks/playbook.schema.json
# Drains the node of the shop's backend. With n2 it is the cluster's DNS, and with n3 the ingress.
#   examples/lab/lab exec gameday run examples/estate/shop.yaml
version: 1
name: estate-shop
hypothesis: The shop stays up while a node is drained.
targets:
  - name: shop
    service: shop/frontend
    url: http://198.18.0.1:30080/
    headers: {Host: shop.lab.invalid}
    rate: 50
baseline: 3s
steps:
  - drain: {nodes: [n1], delete_emptydir_data: true, timeout: 30s}
recovery: {settle: 3s}
safety: {allow_fix: true} # lets `gameday prove` try a fix
