# Each alert is quiet at first, and then fires. Samples are a minute apart.
rule_files: [alerts.yaml]

tests:
  - name: One node is warming up, and the other goes away.
    interval: 1m
    input_series:
      - {series: 'offhook_ready{instance="a"}', values: 0x20}
      - {series: 'offhook_ready{instance="b"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: OffhookDown, eval_time: 10m, exp_alerts: []}
      - alertname: OffhookDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No gateway can take calls. Read their logs, and run offhook doctor.

  - name: A short restart is no fault, and nor is another job.
    interval: 1m
    input_series:
      - {series: 'up{job="offhook", instance="a"}', values: 1 0 0 1 0x10}
      - {series: 'up{job="other", instance="b"}', values: 0x15}
    alert_rule_test:
      - {alertname: OffhookNodeDown, eval_time: 7m, exp_alerts: []}
      - alertname: OffhookNodeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: offhook, instance: a}
            exp_annotations:
              summary: a does not answer. Read its log.

  - name: One full node is no fault while the other has room.
    interval: 1m
    input_series:
      - {series: 'offhook_calls{instance="a"}', values: 10x20}
      - {series: 'offhook_calls{instance="b"}', values: 2x9 8x10}
      - {series: 'offhook_max_calls{instance="a"}', values: 10x20}
      - {series: 'offhook_max_calls{instance="b"}', values: 10x20}
    alert_rule_test:
      - {alertname: OffhookNearlyFull, eval_time: 9m, exp_alerts: []}
      - alertname: OffhookNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The gateways are 90% full. Add a node.

  - name: One caller is enough.
    interval: 1m
    input_series:
      - {series: 'offhook_calls_ended_total{reason="caller_hung_up"}', values: 0+5x20}
      - {series: 'offhook_calls_ended_total{reason="gateway_full"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: OffhookTurningCallsAway, eval_time: 9m, exp_alerts: []}
      - alertname: OffhookTurningCallsAway
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Callers have found no gateway with room for them. Add a node.

  - name: A few failures among many calls, and then many.
    interval: 1m
    input_series:
      - {series: 'offhook_calls_ended_total{reason="caller_hung_up"}', values: 0+100x30}
      - {series: 'offhook_calls_ended_total{reason="agent_failed"}', values: 0+1x15 35+20x14}
    alert_rule_test:
      - {alertname: OffhookCallsFailing, eval_time: 15m, exp_alerts: []}
      - alertname: OffhookCallsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, reason: agent_failed}
            exp_annotations:
              summary: Over 5% of calls end with agent_failed. Each one's record has the error.

  - name: One failure on a quiet night, and then one a minute.
    interval: 1m
    input_series:
      - {series: 'offhook_calls_ended_total{reason="engine_failed"}', values: 0x5 1x9 2+1x14}
    alert_rule_test:
      - {alertname: OffhookCallsFailing, eval_time: 12m, exp_alerts: []}
      - alertname: OffhookCallsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, reason: engine_failed}
            exp_annotations:
              summary: Over 5% of calls end with engine_failed. Each one's record has the error.

  - name: A short outage, and then a long one.
    interval: 1m
    input_series:
      - {series: 'offhook_store_writable{instance="a"}', values: 1 0 1 1 0x10}
    alert_rule_test:
      - {alertname: OffhookRecordsUnsaved, eval_time: 2m, exp_alerts: []}
      - alertname: OffhookRecordsUnsaved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a cannot write to Redis. Its /ready gives the cause.

  - name: One chunk in 1,000 is late, and then one in 20.
    interval: 1m
    input_series:
      - {series: 'offhook_underruns_total{instance="a"}', values: 0+1x15 65+50x14}
      - {series: 'offhook_chunk_slack_seconds_count{instance="a", source="call"}', values: 0+1000x30}
    alert_rule_test:
      - {alertname: OffhookAudioGaps, eval_time: 15m, exp_alerts: []}
      - alertname: OffhookAudioGaps
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Over 1% of the audio from a is late. Lower --max-calls, or free its cores.

  - name: The speech API is slow throughout, and calls become so.
    interval: 1m
    input_series:
      - {series: 'offhook_first_audio_seconds_bucket{instance="a", source="api", le="1.0"}', values: 0x40}
      - {series: 'offhook_first_audio_seconds_bucket{instance="a", source="api", le="+Inf"}', values: 0+10x40}
      - {series: 'offhook_first_audio_seconds_bucket{instance="a", source="api", le="2.0"}', values: 0+10x40}
      - {series: 'offhook_first_audio_seconds_bucket{instance="a", source="call", le="1.0"}', values: 0+10x15 155+5x24}
      - {series: 'offhook_first_audio_seconds_bucket{instance="a", source="call", le="2.0"}', values: 0+10x40}
      - {series: 'offhook_first_audio_seconds_bucket{instance="a", source="call", le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: OffhookSlowFirstAudio, eval_time: 15m, exp_alerts: []}
      - alertname: OffhookSlowFirstAudio
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: One reply in 20 from a takes over 1 s to start. Lower --max-calls.

  - name: One, and then one a minute.
    interval: 1m
    input_series:
      - {series: 'offhook_runaways_total', values: 0x5 1x9 2+1x14}
    alert_rule_test:
      - {alertname: OffhookRunaways, eval_time: 14m, exp_alerts: []}
      - alertname: OffhookRunaways
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The model keeps talking past its text. Run offhook verify.

  - name: A counter that restarts is no recovery.
    interval: 1m
    input_series:
      - {series: 'offhook_calls_recovered_total', values: 4x4 0x9 2x5}
    alert_rule_test:
      - {alertname: OffhookCallsRecovered, eval_time: 10m, exp_alerts: []}
      - alertname: OffhookCallsRecovered
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Calls have moved between nodes. Outside an update, look for a crash or a proxy that cuts sockets.

  - name: Old failures do not count.
    interval: 1m
    input_series:
      - {series: 'offhook_event_failures_total', values: 4x14 5x5}
    alert_rule_test:
      - {alertname: OffhookEventsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: OffhookEventsFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Finished calls are not reaching --events-url. Check that server, while they are still retried.
