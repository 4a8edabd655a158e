title: The monitor itself
groups:
  - name: poolwatch-monitor
    interval: 15s
    rules:
      # A target stays known as poolwatch's, whatever its job is called, for as long as Prometheus tries to scrape it.
      - record: poolwatch:up
        expr: |
          up and on (job, instance) (
            poolwatch_db_up or poolwatch_process_members or last_over_time(poolwatch:up[1h])
          )
          or up{job=~".*poolwatch.*"}

      # A program that ends is no outage, unless it is meant to last: it serves, watches databases, or ran for an hour.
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
        when: A target of [a job that is meant to last](#programs-that-end) cannot be scraped
        expr: poolwatch:up == 0 and on (job) poolwatch:lasting_job:present
        for: 2m
        severity: critical
        summary: Prometheus cannot scrape @instance.
        description: None of its pools or databases can be seen, so silence from their alerts means nothing.

      # An exporter that leaves service discovery has no up series to be 0.
      - alert: PoolwatchTargetGone
        when: A database that was watched within the hour no longer is
        expr: |
          last_over_time(poolwatch_db_up[1h])
          unless on (job, target, cluster) poolwatch_db_up
          unless on (job, instance) up == 0
        for: 5m
        severity: warning
        summary: Database {{ $labels.target }} is no longer watched by {{ $labels.job }}.
        description: >-
          It left the configuration, or its exporter left service discovery. If that was meant, this clears within an
          hour.

      - alert: PoolwatchCollectorFailing
        when: One of a database's collectors fails
        expr: poolwatch_db_collector_success == 0
        for: 5m
        severity: warning
        summary: Collector {{ $labels.collector }} keeps failing on database {{ $labels.target }}.
        description: >-
          Its series are absent, so the alerts that rest on them cannot fire. The exporter's log has the error.

      - alert: PoolwatchStale
        when: A worker process has not reported for $process_stale_seconds
        expr: poolwatch_process_staleness_seconds > $process_stale_seconds
        for: 1m
        severity: warning
        summary: A process of @instance last reported @duration ago.
        description: It is alive but frozen. Its ages keep rising, while its other figures are those of its last report.

      # Each scrape reaches another process, so the series of any one pid comes and goes.
      - alert: PoolwatchUnshared
        when: Each scrape of a pre-fork server shows only one worker
        expr: max without (pid) (last_over_time(poolwatch_process_unshared[5m])) == 1
        for: 10m
        severity: warning
        summary: Each scrape of @instance shows only one of its worker processes.
        description: A jammed worker can go unseen. Use `poolwatch run`, or call poolwatch.merge_workers().

      - alert: PoolwatchPartlySeen
        when: An executor has tasks that cannot be followed
        expr: poolwatch_executor_partly_seen == 1
        for: 5m
        severity: info
        summary: poolwatch cannot follow some tasks of executor {{ $labels.pool }}.
        description: Its figures are only lower bounds, so its other alerts may stay silent.

      # Some servers never offer a source, so this must not page.
      - alert: PoolwatchBlind
        when: The account or the server does not offer a source
        expr: poolwatch_db_source_available == 0
        for: 5m
        severity: info
        summary: poolwatch cannot see {{ $labels.source }} on database {{ $labels.target }}.
        description: >-
          Its series are absent, and alerts say less than they could. `poolwatch check` gives the statement that fixes
          it.

      - alert: PoolwatchLabelClash
        when: A target has a label, such as `pool`, that poolwatch's series have too
        expr: "@renamed"
        for: 5m
        severity: warning
        summary: The targets of {{ $labels.job }} have a label "{{ $labels.label }}", which hides poolwatch's own.
        description: >-
          Prometheus has renamed poolwatch's to exported_{{ $labels.label }}, so alerts and dashboards name the wrong
          thing, and overrides miss. Rename the target's label, or set honor_labels to true for the job.

      - alert: PoolwatchOverrideUnused
        when: An override's threshold name matches nothing
        expr: poolwatch:threshold:chosen unless on (threshold) poolwatch:threshold:default
        for: 15m
        severity: info
        summary: The override of threshold {{ $labels.threshold }} applies to nothing.
        description: The name is misspelt, or nothing of that kind is being watched.
