# Each case lists every alert that fires at a time, so that one fault is known to raise one alert.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: an idle pipeline
    interval: 1m
    input_series:
      - {series: 'streamer_condition{pipeline="p", condition="stopped"}', values: 0x60}
      - {series: 'streamer_condition{pipeline="p", condition="blocked"}', values: 0x60}
      - {series: 'streamer_checkpoint_age_seconds{pipeline="p"}', values: 0+60x60}
      - {series: 'streamer_backlog_bytes{pipeline="p", stage="s"}', values: 0x60}
      - {series: 'streamer_stage_up{pipeline="p", stage="s"}', values: 1x60}
      - {series: 'streamer_files_needing_attention{pipeline="p"}', values: 0x60}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []

  - name: a process that does not answer
    interval: 1m
    input_series:
      - {series: 'up{job="streamer"}', values: 1 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StreamerDown"}', value: 1}]

  - name: a pipeline that fails again and again
    interval: 1m
    input_series:
      - {series: 'streamer_condition{pipeline="p", condition="stopped"}', values: 1 0 1 0 1 0 1 0}
      - {series: 'streamer_condition{pipeline="p", condition="starting"}', values: 0 1 0 1 0 1 0 1}
      - {series: 'streamer_condition{pipeline="p", condition="blocked"}', values: 0x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="StreamerPipelineStopped"}', value: 1}]

  - name: a start while a server is down
    interval: 1m
    input_series:
      - {series: 'streamer_condition{pipeline="p", condition="starting"}', values: 1x9}
      - {series: 'streamer_condition{pipeline="p", condition="blocked"}', values: 1x9}
      - {series: 'streamer_stage_up{pipeline="p", stage="s"}', values: 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: [{labels: '{alertname="StreamerCannotReachServer"}', value: 1}]

  - name: a full stream
    interval: 1m
    input_series:
      - {series: 'streamer_condition{pipeline="p", condition="blocked"}', values: 1x45 0x9}
      - {series: 'streamer_stage_up{pipeline="p", stage="s"}', values: 1x55}
      - {series: 'streamer_stage_blocked{pipeline="p", stage="s"}', values: 1x45 0x9}
      - {series: 'streamer_output_blocked_seconds_total{pipeline="p", stage="s"}', values: 0+60x45 2700x9}
      - {series: 'streamer_checkpoint_age_seconds{pipeline="p"}', values: 0+60x45 0x9}
      - {series: 'streamer_backlog_bytes{pipeline="p", stage="in"}', values: 9x45 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples: [{labels: '{alertname="StreamerBlocked"}', value: 1}]
      - expr: *firing
        eval_time: 50m
        exp_samples: []

  - name: a backlog that does not move
    interval: 1m
    input_series:
      - {series: 'streamer_condition{pipeline="p", condition="blocked"}', values: 0x30}
      - {series: 'streamer_checkpoint_age_seconds{pipeline="p"}', values: 0+60x30}
      - {series: 'streamer_backlog_bytes{pipeline="p", stage="s"}', values: 9x30}
      - {series: 'streamer_backlog_age_seconds{pipeline="p", stage="s"}', values: 0+60x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples: [{labels: '{alertname="StreamerStalled"}', value: 1}]
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="StreamerStalled"}', value: 1}, {labels: '{alertname="StreamerFallingBehind"}', value: 1}]

  - name: a slow output
    interval: 1m
    input_series:
      - {series: 'streamer_output_blocked_seconds_total{pipeline="p", stage="s"}', values: 0+58x45}
      - {series: 'streamer_stage_blocked{pipeline="p", stage="s"}', values: 0x45}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples: [{labels: '{alertname="StreamerSlowOutput"}', value: 1}]

  - name: an input that is gone
    interval: 1m
    input_series:
      - {series: 'streamer_input_missing{pipeline="p", stage="s"}', values: 1x20}
      - {series: 'streamer_input_overdue{pipeline="p", stage="s"}', values: 0x17 1x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="StreamerInputMissing"}', value: 1}]
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamerInputMissing"}', value: 1}, {labels: '{alertname="StreamerInputOverdue"}', value: 1}]

  - name: bad records
    interval: 1m
    input_series:
      - {series: 'streamer_records_in_total{pipeline="p"}', values: 0+100x20}
      - {series: 'streamer_rejected_records_total{pipeline="p"}', values: 0x10 0+9x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamerRejectsRecords"}', value: 1}]

  - name: a failed file, through a restart and until it is dealt with
    interval: 1m
    input_series:
      - {series: 'streamer_failed_files_total{pipeline="p"}', values: 0 1x9 0x30 1x9}
      - {series: 'streamer_files_needing_attention{pipeline="p"}', values: 0 1x41 0x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="StreamerFileFailed"}', value: 1}]
      - expr: *firing
        eval_time: 45m
        exp_samples: []

  - name: a failed file on a worker
    interval: 1m
    input_series:
      - {series: 'streamer_failed_files_total{pipeline="p"}', values: 0 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StreamerFileFailed"}', value: 1}]

  - name: a file with a mistake
    interval: 1m
    input_series:
      - {series: 'streamer_condition{pipeline="p", condition="warning"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: [{labels: '{alertname="StreamerWarning"}', value: 1}]
