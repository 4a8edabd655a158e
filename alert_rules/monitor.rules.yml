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
  - record: poolwatch:lasting_job:present
    expr: |
      group by (job) (
        poolwatch_listener_queue_size
        or poolwatch_broker_unreadable
        or poolwatch_operation_in_progress{operation=~"[A-Z]+ .+"}
        or poolwatch_db_up
        or poolwatch_guard_watching
        or (poolwatch:up offset 1h and min_over_time(poolwatch:up[1h]) == 1)
        or up{job=~".*poolwatch.*"}
        or (last_over_time(poolwatch:lasting_job:present[1h]) and on (job) up)
      )
  - alert: PoolwatchDown
    expr: poolwatch:up == 0 and on (job) poolwatch:lasting_job:present
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Prometheus cannot scrape {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }}.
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
      summary: A process of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} last reported {{ $value | humanizeDuration
        }} ago.
      description: It is alive but frozen. Its ages keep rising, while its other figures are those of its last report.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchstale'
  - alert: PoolwatchUnshared
    expr: max without (pid) (last_over_time(poolwatch_process_unshared[5m])) == 1
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Each scrape of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} shows only one of its worker
        processes.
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
  - alert: PoolwatchLabelClash
    expr: |-
      label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_kind!=""}), "label", "kind", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_listener!=""}), "label", "listener", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_loop!=""}), "label", "loop", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_operation!=""}), "label", "operation", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_outcome!=""}), "label", "outcome", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_pool!=""}), "label", "pool", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_queue!=""}), "label", "queue", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_role!=""}), "label", "role", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_server!=""}), "label", "server", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_site!=""}), "label", "site", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_subject!=""}), "label", "subject", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_table!=""}), "label", "table", "", "")
      or label_replace(group by (cluster, namespace, job) ({__name__=~"poolwatch_.+", exported_target!=""}), "label", "target", "", "")
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The targets of {{ $labels.job }} have a label "{{ $labels.label }}", which hides poolwatch's own.
      description: Prometheus has renamed poolwatch's to exported_{{ $labels.label }}, so alerts and dashboards name the wrong
        thing, and overrides miss. Rename the target's label, or set honor_labels to true for the job.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchlabelclash'
  - alert: PoolwatchOverrideUnused
    expr: poolwatch:threshold:chosen unless on (threshold) poolwatch:threshold:default
    for: 15m
    labels:
      severity: info
    annotations:
      summary: The override of threshold {{ $labels.threshold }} applies to nothing.
      description: The name is misspelt, or nothing of that kind is being watched.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#poolwatchoverrideunused'
