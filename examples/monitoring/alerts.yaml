# Prometheus alert rules for `gameday audit -A --format prometheus`.
groups:
  - name: gameday
    rules:
      - alert: ReplicasOnOneNode
        expr: gameday_workload_nodes == 1 and gameday_workload_replicas > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }} would go down with one node"
      - alert: ReplicasInOneZone
        expr: gameday_workload_zones == 1 and gameday_workload_nodes > 1 and on () max(gameday_workload_zones) > 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }} would go down with one zone"
      # Without this, an audit that has stopped would look like a sound cluster.
      - alert: AuditBlind
        expr: >-
          time() - gameday_audit_timestamp_seconds > 1800
          or absent(gameday_audit_timestamp_seconds)
          or gameday_audit_rule_not_checked{rule="replicas-on-one-node"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: gameday audit has stopped, or may not read the pods and workloads
