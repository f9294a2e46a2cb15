# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a drift alerts for ten minutes, and names its feature; one met in old records does not
    interval: 1m
    input_series:
      - series: idestream_drift_timestamp_seconds{topic="power", partition="0", feature="Voltage", what="level"}
        values: _x5 300x30
      - series: idestream_drift_age_seconds{topic="power", partition="0", feature="Voltage", what="level"}
        values: _x5 2x30
      - series: idestream_drift_timestamp_seconds{topic="power", partition="1", feature="Voltage", what="level"}
        values: _x5 300x30
      - series: idestream_drift_age_seconds{topic="power", partition="1", feature="Voltage", what="level"}
        values: _x5 2592000x30
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamDrifted}
      - eval_time: 6m
        alertname: StreamDrifted
        exp_alerts:
          - exp_labels: {severity: info, topic: power, partition: "0", feature: Voltage, what: level}
            exp_annotations:
              summary: power/0 drifted, most in Voltage (level)
              description: The worker's page and the group's events topic have the values before and after.
      - {eval_time: 16m, alertname: StreamDrifted}

  - name: a change of schema alerts for an hour, and names its field
    interval: 1m
    input_series:
      - series: idestream_schema_change_timestamp_seconds{topic="t", partition="0", field="rpm", change="disappeared"}
        values: 0x90
    alert_rule_test:
      - eval_time: 1m
        alertname: SchemaChanged
        exp_alerts:
          - exp_labels: {severity: warning, topic: t, partition: "0", field: rpm, change: disappeared}
            exp_annotations:
              summary: "t/0: field rpm disappeared"
              description: Ask the topic's producers whether they meant it.
      - {eval_time: 61m, alertname: SchemaChanged}

  - name: many rejects alert, and a few or an idle topic do not
    interval: 1m
    input_series:
      - {series: 'idestream_records_total{topic="t", partition="0"}', values: 0+1000x20}
      - {series: 'idestream_accepted_records_total{topic="t", partition="0"}', values: 0+750x20}
      - {series: 'idestream_records_total{topic="t", partition="1"}', values: 0+1000x20}
      - {series: 'idestream_accepted_records_total{topic="t", partition="1"}', values: 0+999x20}
      - {series: 'idestream_records_total{topic="t", partition="2"}', values: 50x20}
      - {series: 'idestream_accepted_records_total{topic="t", partition="2"}', values: 10x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: RecordsRejected
        exp_alerts:
          - exp_labels: {severity: warning, topic: t, partition: "0"}
            exp_annotations:
              summary: "t/0: 25% of records are rejected"
              description: The group's rejects topic has each one's offset and reason.

  - name: a lag that grows alerts, and one that shrinks or stays small does not
    interval: 1m
    input_series:
      - {series: 'idestream_lag_messages{topic="t", partition="0"}', values: 200+500x30}
      - {series: 'idestream_lag_messages{topic="t", partition="1"}', values: 90000-500x30}
      - {series: 'idestream_lag_messages{topic="t", partition="2"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: LagGrowing}
      - eval_time: 20m
        alertname: LagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, topic: t, partition: "0"}
            exp_annotations:
              summary: t/0 falls ever further behind
              description: Add workers, up to one a partition, or send Arrow frames.

  - name: a worker that is stuck or hangs alerts, and one that is busy or idle does not
    interval: 1m
    input_series:
      - {series: 'idestream_lag_messages{instance="stuck", topic="t", partition="0"}', values: 40x20}
      - {series: 'idestream_records_total{instance="stuck", topic="t", partition="0"}', values: 500x20}
      - {series: 'idestream_lag_messages{instance="hung", topic="t", partition="1"}', values: 0x20}
      - {series: 'idestream_heartbeat_timestamp_seconds{instance="hung", topic="t"}', values: 0x20}
      - {series: 'idestream_lag_messages{instance="busy", topic="t", partition="2"}', values: 40x20}
      - {series: 'idestream_records_total{instance="busy", topic="t", partition="2"}', values: 0+500x20}
      - {series: 'idestream_lag_messages{instance="idle", topic="t", partition="3"}', values: 0x20}
      - {series: 'idestream_records_total{instance="idle", topic="t", partition="3"}', values: 500x20}
      - {series: 'idestream_heartbeat_timestamp_seconds{instance="idle", topic="t"}', values: 0+60x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: WorkerStalled
        exp_alerts:
          - exp_labels: {severity: critical, instance: stuck, topic: t, partition: "0"}
            exp_annotations:
              summary: stuck makes no progress on t/0
              description: Read its log. A restart loses nothing.
          - exp_labels: {severity: critical, instance: hung, topic: t, partition: "1"}
            exp_annotations:
              summary: hung makes no progress on t/1
              description: Read its log. A restart loses nothing.

  - name: a worker that stays unready or silent alerts, and one that only restarts does not
    interval: 1m
    input_series:
      - {series: 'idestream_ready{instance="cut-off"}', values: 0x20}
      - {series: 'idestream_ready{instance="restarted"}', values: 1x8 0 0 1x10}
      - {series: 'up{job="idestream", instance="gone"}', values: 0x20}
      - {series: 'up{job="idestream", instance="restarted"}', values: 1x9 0 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: WorkerNotReady
        exp_alerts:
          - exp_labels: {severity: critical, instance: cut-off}
            exp_annotations:
              summary: cut-off has not been ready for 5 minutes
              description: It is restoring, or it cannot reach the broker or the schema registry.
      - eval_time: 10m
        alertname: WorkerDown
        exp_alerts:
          - exp_labels: {severity: critical, job: idestream, instance: gone}
            exp_annotations:
              summary: gone does not answer
              description: A worker that refuses to go on says why in the last line of its log.
