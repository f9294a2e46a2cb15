groups:
  - name: idestream-stream
    rules:
      # The record's age counts too, so that a worker that catches up on old records wakes nobody.
      - alert: StreamDrifted
        expr: time() - idestream_drift_timestamp_seconds + idestream_drift_age_seconds < 10 * 60
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }} drifted, most in {{ $labels.feature }} ({{ $labels.what }})"
          description: The worker's page and the group's events topic have the values before and after.

      - alert: SchemaChanged
        expr: time() - idestream_schema_change_timestamp_seconds < 60 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }}: field {{ $labels.field }} {{ $labels.change }}"
          description: Ask the topic's producers whether they meant it.

      # From the two totals: a reason's own series starts at its first reject, which a rate would miss.
      - alert: RecordsRejected
        expr: 1 - rate(idestream_accepted_records_total[5m]) / rate(idestream_records_total[5m]) > 0.01
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }}: {{ $value | humanizePercentage }} of records are rejected"
          description: The group's rejects topic has each one's offset and reason.

  - name: idestream-workers
    rules:
      - alert: LagGrowing
        expr: deriv(idestream_lag_messages[5m]) > 0 and min_over_time(idestream_lag_messages[5m]) > 100
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }} falls ever further behind"
          description: Add workers, up to one a partition, or send Arrow frames.

      # Messages wait and none is taken, or the loop itself hangs and so cannot see that any wait.
      - alert: WorkerStalled
        expr: |
          (min_over_time(idestream_lag_messages[3m]) > 0 unless rate(idestream_records_total[3m]) > 0)
          or (idestream_lag_messages and on (job, instance) time() - idestream_heartbeat_timestamp_seconds > 3 * 60)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} makes no progress on {{ $labels.topic }}/{{ $labels.partition }}"
          description: Read its log. A restart loses nothing.

      - alert: WorkerNotReady
        expr: idestream_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 5 minutes"
          description: It is restoring, or it cannot reach the broker or the schema registry.

      - alert: WorkerDown
        expr: up{job="idestream"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: A worker that refuses to go on says why in the last line of its log.
