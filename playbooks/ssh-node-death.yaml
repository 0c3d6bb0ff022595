# yaml-language-server: $schema=playbook.schema.json
# Kills a node's kubelet and containers over ssh, leaving the machine up for the undo.
# This is NOT a hard stop: the machine refuses connections at once, where a dead one lets them time out.
# Not run against real machines. It assumes systemd, containerd and sudo without a password.
version: 1
name: ssh-node-death
hypothesis: When a node dies, checkout fails for under a minute and is whole again within 8.
targets:
  - service: checkout
    url: https://shop.example.com/cart
steps:
  - kill:
      nodes: {hosting: checkout}
      command:
        - ssh
        - -oBatchMode=yes
        - "{internal_ip}"
        - sudo systemctl stop kubelet containerd && sudo systemctl kill --signal=KILL kubepods.slice
      undo: [ssh, -oBatchMode=yes, "{internal_ip}", sudo systemctl start containerd kubelet]
      timeout: 1m
recovery: {settle: 10s, timeout: 10m}
objectives:
  max_gap: 1m # by default, Kubernetes takes about 50 s to notice
  max_convergence: 8m # and waits 5 more minutes before it replaces the pods
abort:
  gap: 3m
