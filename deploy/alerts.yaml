# Prometheus alert rules. The thresholds are a starting point.
# Test them with: promtool test rules alerts_test.yaml
groups:
  - name: streamer
    rules:
      - alert: StreamerDown
        expr: up{job="streamer"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # A pipeline that keeps failing is "starting" between its tries.
      - alert: StreamerPipelineStopped
        expr: |
          max without (condition) (streamer_condition{condition=~"stopped|starting"}) == 1
          unless ignoring (condition) streamer_condition{condition="blocked"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has stopped or cannot start: see streamer status"

      - alert: StreamerCannotReachServer
        expr: streamer_stage_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} waits for the server of {{ $labels.stage }}"

      # Any other blockage, such as a full stream.
      - alert: StreamerBlocked
        expr: streamer_condition{condition="blocked"} == 1 unless on (instance, pipeline) streamer_stage_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is blocked: see streamer status"

      # The age of the last checkpoint also grows while there is no input.
      - alert: StreamerStalled
        expr: |
          streamer_checkpoint_age_seconds > 600 and on (instance, pipeline) streamer_backlog_bytes > 0
          unless on (instance, pipeline) streamer_condition{condition="blocked"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has input waiting and commits nothing"

      - alert: StreamerInputOverdue
        expr: streamer_input_overdue == 1
        labels: {severity: warning}
        annotations:
          summary: "The input {{ $labels.stage }} of {{ $labels.pipeline }} is overdue"

      - alert: StreamerInputMissing
        expr: streamer_input_missing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The input {{ $labels.stage }} of {{ $labels.pipeline }} does not exist or cannot be listed"

      - alert: StreamerFallingBehind
        expr: streamer_backlog_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Input of {{ $labels.pipeline }} has waited {{ $value | humanizeDuration }}"

      - alert: StreamerSlowOutput
        expr: |
          rate(streamer_output_blocked_seconds_total[10m]) > 0.9
          unless streamer_stage_blocked == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} holds {{ $labels.pipeline }} back"

      - alert: StreamerRejectsRecords
        expr: rate(streamer_rejected_records_total[15m]) > 0.01 * rate(streamer_records_in_total[15m])
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects more than 1% of its records"

      # It lasts until the file is dealt with. A cluster's worker has only the counter.
      - alert: StreamerFileFailed
        expr: |
          streamer_files_needing_attention > 0
          or (increase(streamer_failed_files_total[15m]) > 0 unless streamer_files_needing_attention)
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.pipeline }} failed: see streamer status"

      - alert: StreamerWarning
        expr: streamer_condition{condition="warning"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} still uses an older version of a file: see streamer status"
