# For one cluster of gateways, scraped as the job "offhook".
groups:
  - name: offhook
    rules:
      - alert: OffhookDown
        expr: absent(offhook_ready > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway can take calls. Read their logs, and run offhook doctor.

      - alert: OffhookNodeDown
        expr: up{job="offhook"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log."

      - alert: OffhookNearlyFull
        expr: sum(offhook_calls) / (sum(offhook_max_calls) > 0) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateways are {{ $value | humanizePercentage }} full. Add a node.

      - alert: OffhookTurningCallsAway
        expr: sum(increase(offhook_calls_ended_total{reason=~"gateway_full|gateway_not_ready"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Callers have found no gateway with room for them. Add a node.

      # At least three, so that one failure on a quiet night wakes nobody.
      - alert: OffhookCallsFailing
        expr: |
          sum by (reason) (increase(offhook_calls_ended_total{reason=~".+_failed|engine_interrupted"}[10m])) >= 3
          and
          sum by (reason) (increase(offhook_calls_ended_total{reason=~".+_failed|engine_interrupted"}[10m]))
            > 0.05 * scalar(sum(increase(offhook_calls_ended_total[10m])))
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls end with {{ $labels.reason }}. Each one's record has the error.

      - alert: OffhookRecordsUnsaved
        expr: offhook_store_writable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis. Its /ready gives the cause."

      - alert: OffhookAudioGaps
        expr: |
          sum by (instance) (rate(offhook_underruns_total[5m]))
            / sum by (instance) (rate(offhook_chunk_slack_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the audio from {{ $labels.instance }} is late. Lower --max-calls, or free its cores.

      - alert: OffhookSlowFirstAudio
        expr: |
          histogram_quantile(0.95, sum by (instance, le) (rate(offhook_first_audio_seconds_bucket{source="call"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One reply in 20 from {{ $labels.instance }} takes over 1 s to start. Lower --max-calls.

      - alert: OffhookRunaways
        expr: sum(increase(offhook_runaways_total[30m])) >= 5
        labels: {severity: warning}
        annotations:
          summary: The model keeps talking past its text. Run offhook verify.

      - alert: OffhookCallsRecovered
        expr: sum(increase(offhook_calls_recovered_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: Calls have moved between nodes. Outside an update, look for a crash or a proxy that cuts sockets.

      - alert: OffhookEventsFailing
        expr: sum(increase(offhook_event_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Finished calls are not reaching --events-url. Check that server, while they are still retried.
