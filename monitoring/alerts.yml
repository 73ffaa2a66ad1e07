# Prometheus's alerting rules for topics.metrics().  docs/monitoring.md says what to do about each.
groups:
  - name: pg_topics
    rules:
      - alert: PgTopicsMetricsMissing
        expr: >
          absent(pg_topics_collected_timestamp_seconds)
          or time() - pg_topics_collected_timestamp_seconds > 300
          or (last_over_time(pg_topics_collected_timestamp_seconds[1d])
              unless pg_topics_collected_timestamp_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The metrics of pg_topics are missing or stale, so no other alert can fire.

      - alert: PgTopicsRecordsLost
        expr: >
          sum without (state) (pg_topics_group_lanes{state="out of range"}) > 0
          or increase(pg_topics_group_resets_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: Group {{ $labels.group }} has lost records of topic {{ $labels.topic }}.

      - alert: PgTopicsGroupBehind
        expr: >
          sum without (partition) (pg_topics_group_lag) > 100000
          or max without (partition) (pg_topics_group_oldest_unread_seconds) > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.group }} is far behind on topic {{ $labels.topic }}.

      - alert: PgTopicsPoisonRecord
        expr: pg_topics_group_attempts >= 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Group {{ $labels.group }} has tried one record of topic {{ $labels.topic }}
            {{ $value }} times.

      - alert: PgTopicsSubscriptionStopped
        expr: pg_topics_subscription_stopped > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The handler of group {{ $labels.group }} of topic {{ $labels.topic }} cannot run.

      - alert: PgTopicsDeadLetters
        expr: increase(pg_topics_group_dead_letters_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.group }} has given up on records of topic {{ $labels.topic }}.

      - alert: PgTopicsGroupPaused
        expr: >
          max without (partition) (pg_topics_group_oldest_unread_seconds) > 600
          and pg_topics_group_paused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Group {{ $labels.group }} is paused, and records of topic {{ $labels.topic }} have
            waited for {{ $value | humanizeDuration }}.

      - alert: PgTopicsGroupAbandoned
        expr: >
          max without (partition) (pg_topics_group_oldest_unread_seconds) > 3600
          and pg_topics_group_idle_seconds > 3600
          and pg_topics_group_members == 0
          and pg_topics_group_paused == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Nobody consumes topic {{ $labels.topic }} for group {{ $labels.group }}.

      - alert: PgTopicsPartitionBlocked
        expr: max without (partition) (pg_topics_partition_blocked_seconds) > 60
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            An open transaction has held up the readers of topic {{ $labels.topic }} for
            {{ $value | humanizeDuration }}.

      - alert: PgTopicsMaintenanceLate
        expr: pg_topics_maintenance_late_seconds > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Maintenance of topic {{ $labels.topic }} is {{ $value | humanizeDuration }} late.

      - alert: PgTopicsDiskHeld
        expr: pg_topics_topic_unlinked_seconds > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An old snapshot is keeping removed records of topic {{ $labels.topic }} on disk.
