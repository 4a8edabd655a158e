# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
- name: poolwatch-monitor
  interval: 15s
  rules:
  - record: poolwatch:up
    expr: |
      up and on (job, instance) (
        poolwatch_db_up or poolwatch_process_members or last_over_time(poolwatch:up[1h])
      )
      or up{job=~".*poolwatch.*"}
  - alert: PoolwatchDown
    expr: poolwatch:up == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Prometheus cannot scrape {{ $labels.job }} ({{ $labels.instance }}).
      description: None of its pools or databases can be seen, so silence from their alerts means nothing.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchdown'
  - alert: PoolwatchTargetGone
    expr: |
      last_over_time(poolwatch_db_up[1h])
      unless on (job, target, cluster) poolwatch_db_up
      unless on (job, instance) up == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Database {{ $labels.target }} is no longer watched by {{ $labels.job }}.
      description: It left the configuration, or its exporter left service discovery. If that was meant, this clears within
        an hour.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchtargetgone'
  - alert: PoolwatchCollectorFailing
    expr: poolwatch_db_collector_success == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Collector {{ $labels.collector }} keeps failing on database {{ $labels.target }}.
      description: Its series are absent, so the alerts that rest on them cannot fire. The exporter's log has the error.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchcollectorfailing'
  - alert: PoolwatchStale
    expr: poolwatch_process_staleness_seconds > on (job) group_left () poolwatch:threshold{threshold="process_stale_seconds"}
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: A process of {{ $labels.job }} ({{ $labels.instance }}) last reported {{ $value | humanizeDuration }} ago.
      description: It is alive but frozen. Its ages keep rising, while its other figures are those of its last report.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchstale'
  - alert: PoolwatchUnshared
    expr: max without (pid) (last_over_time(poolwatch_process_unshared[5m])) == 1
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Each scrape of {{ $labels.job }} ({{ $labels.instance }}) shows only one of its worker processes.
      description: A jammed worker can go unseen. Use `poolwatch run`, or call poolwatch.merge_workers().
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchunshared'
  - alert: PoolwatchPartlySeen
    expr: poolwatch_executor_partly_seen == 1
    for: 5m
    labels:
      severity: info
    annotations:
      summary: poolwatch cannot follow some tasks of executor {{ $labels.pool }}.
      description: Its figures are only lower bounds, so its other alerts may stay silent.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchpartlyseen'
  - alert: PoolwatchBlind
    expr: poolwatch_db_source_available == 0
    for: 5m
    labels:
      severity: info
    annotations:
      summary: poolwatch cannot see {{ $labels.source }} on database {{ $labels.target }}.
      description: Its series are absent, and alerts say less than they could. `poolwatch check` gives the statement that
        fixes it.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchblind'
  - alert: PoolwatchOverrideUnused
    expr: poolwatch:threshold:chosen unless on (threshold) poolwatch:threshold:default
    for: 15m
    labels:
      severity: info
    annotations:
      summary: The override of threshold {{ $labels.threshold }} applies to nothing.
      description: The name is misspelt, or nothing of that kind is being watched.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchoverrideunused'
