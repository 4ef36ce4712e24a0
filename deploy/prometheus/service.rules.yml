# Counters stored in Redis are identical on every replica and use max. Per-replica counters use sum.
groups:
  - name: rotorwatch-service
    rules:
      - alert: RotorwatchDown
        expr: absent(up{job="rotorwatch"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is reachable, so no machine is being monitored.

      - alert: RotorwatchReplicaDown
        expr: up{job="rotorwatch"} == 0 and on () up{job="rotorwatch"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.instance }} is unreachable."

      - alert: RotorwatchComponentDown
        expr: min by (component) (rotorwatch_component_up{component!="redis_writes"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The component {{ $labels.component }} is down on a replica. See the replica's log for the cause."

      - alert: RotorwatchRedisFull
        expr: |
          max(rotorwatch_component_up{component="redis_writes"}) == 0
            and max(rotorwatch_component_up{component="redis"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis rejects writes, so alarms are not updated. Raise its maxmemory, or delete models.

      - alert: RotorwatchStreamBehind
        expr: time() - min(rotorwatch_stream_oldest_timestamp_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Captures wait over a minute in the stream. Add replicas.

      - alert: RotorwatchCapturesLost
        expr: max(increase(rotorwatch_stream_lost_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Captures were trimmed from a full stream before they were processed. Add replicas.

      - alert: RotorwatchCapturesRefused
        expr: sum(increase(rotorwatch_stream_captures_total{outcome="dead_letter"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Captures were rejected. See the stream rotorwatch:dead-letters for the errors.

      - alert: RotorwatchRequestsFailing
        expr: |
          sum(rate(rotorwatch_requests_total{route!~"/healthz|/readyz|/metrics", status=~"5..|429"}[5m]))
            / sum(rate(rotorwatch_requests_total{route!~"/healthz|/readyz|/metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests return status 5xx or 429.

      - alert: RotorwatchDiagnosisSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le) (rate(rotorwatch_request_duration_seconds_bucket{route="/diagnose"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of diagnoses take more than a second. Add replicas.

      - alert: RotorwatchUpdateFailed
        expr: max(increase(rotorwatch_updates_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An update failed. See GET /jobs for the error.

      - alert: RotorwatchUpdateHeldBack
        expr: max(increase(rotorwatch_updates_total{outcome="held_back"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: A new version was stored but not activated, because recall regressed. See GET /jobs for the class.

      - alert: RotorwatchUpdatesStuck
        expr: max(rotorwatch_jobs{state="queued"}) > 0 and max(rotorwatch_jobs{state="running"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Updates are queued, but no trainer is running a job.

      - alert: RotorwatchRecallLow
        expr: min by (model, label) (rotorwatch_class_recall) < 0.5
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} has recall below 50% on {{ $labels.label }}. Train it on more recordings, or roll it back."
