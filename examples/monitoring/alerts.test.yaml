# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gameday_workload_replicas{kind="Deployment",namespace="shop",workload="stacked"}', values: 3+0x90}
      - {series: 'gameday_workload_nodes{kind="Deployment",namespace="shop",workload="stacked"}', values: 1+0x90}
      - {series: 'gameday_workload_replicas{kind="Deployment",namespace="shop",workload="single"}', values: 1+0x90}
      - {series: 'gameday_workload_nodes{kind="Deployment",namespace="shop",workload="single"}', values: 1+0x90}
      - {series: 'gameday_workload_replicas{kind="Deployment",namespace="shop",workload="zonal"}', values: 3+0x90}
      - {series: 'gameday_workload_nodes{kind="Deployment",namespace="shop",workload="zonal"}', values: 3+0x90}
      - {series: 'gameday_workload_zones{kind="Deployment",namespace="shop",workload="zonal"}', values: 1+0x90}
      - {series: 'gameday_workload_zones{kind="Deployment",namespace="shop",workload="spread"}', values: 3+0x90}
      - {series: gameday_audit_timestamp_seconds, values: 0+0x90}
    alert_rule_test:
      - {alertname: ReplicasOnOneNode, eval_time: 10m}
      - alertname: ReplicasOnOneNode
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Deployment, namespace: shop, workload: stacked}
            exp_annotations: {summary: Deployment shop/stacked would go down with one node}
      - alertname: ReplicasInOneZone
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, kind: Deployment, namespace: shop, workload: zonal}
            exp_annotations: {summary: Deployment shop/zonal would go down with one zone}
      - {alertname: AuditBlind, eval_time: 20m}
      - alertname: AuditBlind
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "gameday audit has stopped, or may not read the pods and workloads"}
