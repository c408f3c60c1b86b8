# Prometheus alert rules. The thresholds are a starting point.
groups:
  - name: streamer
    rules:
      - alert: StreamerDown
        expr: up{job="streamer"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: StreamerCannotReachServer
        expr: streamer_stage_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} waits for the server of {{ $labels.stage }}"

      # The age of the last checkpoint also grows while there is no input.
      - alert: StreamerStalled
        expr: streamer_checkpoint_age_seconds > 600 and on (instance, pipeline) streamer_backlog_bytes > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has input waiting and commits nothing"

      - alert: StreamerFallingBehind
        expr: streamer_backlog_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Input of {{ $labels.pipeline }} has waited {{ $value | humanizeDuration }}"

      - alert: StreamerSlowOutput
        expr: rate(streamer_output_blocked_seconds_total[10m]) > 0.9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} holds {{ $labels.pipeline }} back"

      - alert: StreamerRejectsRecords
        expr: rate(streamer_rejected_records_total[15m]) > 0.01 * rate(streamer_records_in_total[15m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects more than 1% of its records"

      - alert: StreamerFileFailed
        expr: increase(streamer_failed_files_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.pipeline }} failed: see streamer status --files"
