# promtool test rules drills.test.yaml
rule_files: [drills.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'gameday_drill_outcome{playbook="good",outcome="pass"}', values: 1+0x2600}
      - {series: 'gameday_drill_outcome{playbook="good",outcome="fail"}', values: 0+0x2600}
      - {series: 'gameday_drill_timestamp_seconds{playbook="good"}', values: 0+0x2600}
      - {series: 'gameday_drill_judged_timestamp_seconds{playbook="good"}', values: 0+0x2600}
      - {series: 'gameday_drill_restored{playbook="good"}', values: 1+0x2600}
      - {series: 'gameday_drill_outcome{playbook="shut",outcome="refused"}', values: 1+0x100}
      - {series: 'gameday_drill_timestamp_seconds{playbook="shut"}', values: 0+0x100}
      - {series: 'gameday_drill_restored{playbook="left"}', values: 0+0x100}
    alert_rule_test:
      - alertname: DrillFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, playbook: shut, outcome: refused}
            exp_annotations: {summary: "The latest drill of shut did not pass: refused"}
      - alertname: DrillNotRestored
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, playbook: left}
            exp_annotations: {summary: The latest drill of left left changes behind; run gameday restore}
      - alertname: NoDrillHasRun
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, playbook: shut}
            exp_annotations: {summary: No drill has passed or failed in the last 8 days}
      - {alertname: NoDrillHasRun, eval_time: 7d}
      - alertname: NoDrillHasRun
        eval_time: 8d2h
        exp_alerts:
          - exp_labels: {severity: warning, playbook: good}
            exp_annotations: {summary: No drill has passed or failed in the last 8 days}
  - input_series: []
    alert_rule_test:
      - alertname: NoDrillHasRun
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No drill has passed or failed in the last 8 days}
