# `make docs` writes this file from deploy/generate/alerts.py.
groups:
- name: iihum
  rules:
  - alert: IihumDown
    expr: sum by (job) (up{job=~".*iihum.*", job!~".*-serve"}) == 0 or absent(sum by (job) (up{job=~".*iihum.*", job!~".*-serve"}))
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ or $labels.job "iihum" }} has no worker that Prometheus can scrape.'
      runbook: docs/runbook.md#iihumdown
  - alert: IihumNoLeader
    expr: clamp_min(max by (job) (iihum_group_shards), 1) - sum by (job) (iihum_shards{role="leader"}) > 0
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.job }} has no leader for {{ $value }} of its shards.'
      runbook: docs/runbook.md#iihumnoleader
  - alert: IihumBrokerUnreachable
    expr: iihum_broker_reachable == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.instance }} of {{ $labels.job }} cannot reach Kafka.'
      runbook: docs/runbook.md#iihumbrokerunreachable
  - alert: IihumPaused
    expr: iihum_paused == 1
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.instance }} of {{ $labels.job }} takes no input; the cause is {{ $labels.cause }}.'
      runbook: docs/runbook.md#iihumpaused
  - alert: IihumInputStalled
    expr: sum by (job) (iihum_consumer_lag unless iihum_history_progress < 1) > 0 and sum by (job) (rate(iihum_messages_total[5m])) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.job }} commits nothing, though {{ $value | humanize }} offsets wait.'
      runbook: docs/runbook.md#iihuminputstalled
  - alert: IihumOutputStale
    expr: max by (job, view) (iihum_view_unpublished_seconds) > 120
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ with $labels.view }}View {{ . }} of {{ end }}{{ $labels.job }} has held input for {{ $value | humanizeDuration }} without publishing a set for it.'
      runbook: docs/runbook.md#iihumoutputstale
  - alert: IihumServeDown
    expr: sum by (job) (iihum_serve_ready or 0 * up{job=~".*iihum.*-serve"}) == 0
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.job }} has no server that is up and ready.'
      runbook: docs/runbook.md#iihumservedown
  - alert: IihumLagGrowing
    expr: sum by (job) (iihum_consumer_lag unless iihum_history_progress < 1) > 10000 and sum by (job) (deriv(iihum_consumer_lag[10m])) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} is {{ $value | humanize }} offsets behind its input, and losing ground.'
      runbook: docs/runbook.md#iihumlaggrowing
  - alert: IihumResultsIncomplete
    expr: sum by (job, view) (iihum_view_incomplete) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ with $labels.view }}View {{ . }} of {{ end }}{{ $labels.job }} publishes sets that are not complete.'
      runbook: docs/runbook.md#iihumresultsincomplete
  - alert: IihumRejections
    expr: sum by (job) (rate(iihum_rejected_total[10m])) / (sum by (job) (rate(iihum_rejected_total[10m])) + sum by (job) (rate(iihum_transactions_total[10m]))) > 0.01
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its input.'
      runbook: docs/runbook.md#iihumrejections
  - alert: IihumOrdersWaiting
    expr: sum by (job) (iihum_waiting_orders) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} has {{ $value | humanize }} orders that wait for an item to enter the catalog.'
      runbook: docs/runbook.md#iihumorderswaiting
  - alert: IihumMemoryNearLimit
    expr: iihum_memory_bytes / iihum_memory_limit_bytes > 0.8
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} of {{ $labels.job }} holds {{ $value | humanizePercentage }} of the memory at which it stops consuming.'
      runbook: docs/runbook.md#iihummemorynearlimit
  - alert: IihumRestarting
    expr: changes(process_start_time_seconds{job=~".*iihum.*"}[30m]) >= 3
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} of {{ $labels.job }} has restarted {{ $value }} times in half an hour.'
      runbook: docs/runbook.md#iihumrestarting
  - alert: IihumServeStale
    expr: iihum_serve_stale == 1
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.instance }} of {{ $labels.job }} answers without the newest orders.'
      runbook: docs/runbook.md#iihumservestale
  - alert: IihumServeRefusing
    expr: sum by (job) (rate(iihum_serve_responses_total{status=~"429|500"}[5m])) / sum by (job) (rate(iihum_serve_responses_total[5m])) > 0.01
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} turns away or fails {{ $value | humanizePercentage }} of its requests.'
      runbook: docs/runbook.md#iihumserverefusing
