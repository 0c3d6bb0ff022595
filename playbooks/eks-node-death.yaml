# yaml-language-server: $schema=playbook.schema.json
# Powers off an EKS node's instance, with no shutdown. Not run against EKS: try it on a test cluster first.
# node-death.yaml needs no cloud command.
# Its Auto Scaling group replaces a stopped instance, and the undo then fails with exit code 6, unless the
# group's ReplaceUnhealthy process is suspended. Set AWS_REGION.
version: 1
name: eks-node-death
hypothesis: When a node dies, checkout fails for under a minute and is whole again within 8.
targets:
  - service: checkout
    url: https://shop.example.com/cart
steps:
  - kill:
      nodes: {hosting: checkout}
      command: [aws, ec2, stop-instances, --force, --skip-os-shutdown, --instance-ids, "{instance}"]
      undo: # an instance cannot be started while it is still stopping
        - sh
        - -c
        - aws ec2 wait instance-stopped --instance-ids "$1" && aws ec2 start-instances --instance-ids "$1"
        - sh
        - "{instance}"
      timeout: 10m
recovery: {settle: 10s, timeout: 10m}
objectives:
  max_gap: 1m # by default, Kubernetes takes about 50 s to notice
  max_convergence: 8m # and waits 5 more minutes before it replaces the pods
abort:
  gap: 3m
