# yaml-language-server: $schema=playbook.schema.json
# The smallest drill: one pod is evicted, and no node is touched. It shows whether a pod can stop without
# dropping a request, which every drain and every rollout depends on.
version: 1
name: evict-pod
hypothesis: One checkout pod can be evicted without dropping a request.
targets:
  - service: checkout
    rate: 200
steps:
  - evict:
      pods: {of: checkout, count: 1}
objectives: {max_convergence: 30s}
