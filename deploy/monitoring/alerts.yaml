# `make docs` writes this file from deploy/generate/alerts.py.
groups:
- name: iihum
  rules:
  - alert: IihumDown
    expr: sum by (job) (up{job=~".*iihum.*"}) == 0 or absent(sum by (job) (up{job=~".*iihum.*"}))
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
    expr: sum by (job) (iihum_consumer_lag) > 0 and sum by (job) (rate(iihum_messages_total[5m])) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.job }} commits nothing, though {{ $value | humanize }} offsets wait.'
      runbook: docs/runbook.md#iihuminputstalled
  - alert: IihumOutputStale
    expr: max by (job) (iihum_unpublished_seconds) > 120
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.job }} has held input for {{ $value | humanizeDuration }} without publishing a set for it.'
      runbook: docs/runbook.md#iihumoutputstale
  - alert: IihumLagGrowing
    expr: sum by (job) (iihum_consumer_lag) > 10000 and sum by (job) (deriv(iihum_consumer_lag[10m])) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} is {{ $value | humanize }} offsets behind its input, and losing ground.'
      runbook: docs/runbook.md#iihumlaggrowing
  - alert: IihumResultsIncomplete
    expr: min by (job) (iihum_result_complete and iihum_leader == 1) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} publishes sets that are not complete.'
      runbook: docs/runbook.md#iihumresultsincomplete
  - alert: IihumRejections
    expr: sum by (job) (rate(iihum_rejected_total[10m])) / (sum by (job) (rate(iihum_rejected_total[10m])) + sum by (job) (rate(iihum_transactions_total[10m]))) > 0.01
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its input.'
      runbook: docs/runbook.md#iihumrejections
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
