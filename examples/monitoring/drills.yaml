# Prometheus alert rules for `gameday history --format prometheus`, with a drill each week.
groups:
  - name: gameday-drills
    rules:
      - alert: DrillFailed
        expr: gameday_drill_outcome{outcome!="pass"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest drill of {{ $labels.playbook }} did not pass: {{ $labels.outcome }}"
      - alert: DrillNotRestored
        expr: gameday_drill_restored == 0
        labels: {severity: critical}
        annotations:
          summary: "The latest drill of {{ $labels.playbook }} left changes behind; run gameday restore"
      # A drill that was refused or aborted tested nothing, and does not count.
      - alert: NoDrillHasRun
        expr: >-
          time() - gameday_drill_judged_timestamp_seconds > 8 * 86400
          or (gameday_drill_timestamp_seconds unless gameday_drill_judged_timestamp_seconds)
          or absent(gameday_drill_timestamp_seconds)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No drill has passed or failed in the last 8 days
