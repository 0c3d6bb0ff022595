# yaml-language-server: $schema=playbook.schema.json
# Do new pods reach the Service, and do they get traffic? The replicas are put back afterwards.
version: 1
name: scale-up
hypothesis: Nine checkout pods are all in the Service within a minute.
targets:
  - service: checkout
    rate: 200
    backend_header: X-Pod # a response header that names the pod
steps:
  - scale: {workload: deployment/checkout, replicas: 9}
objectives:
  max_convergence: 1m
