# Generated from alert_rules/ by `make rules`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: poolwatch
spec:
  groups:
  - name: poolwatch-connection-pools
    interval: 15s
    rules:
    - alert: ConnectionPoolSaturated
      expr: poolwatch_connection_pool_utilization_ratio > on (job, pool) group_left () poolwatch:threshold{threshold="connection_use_warning_ratio"}
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is
          {{ $value | humanizePercentage }} in use.
        description: |-
          Full with waiters means a slow database. Long-held idle connections mean a leak, or a transaction around a slow call. Short holds mean that the pool is too small. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionpoolsaturated'
    - alert: ConnectionPoolSaturated
      expr: |
        poolwatch_connection_pool_utilization_ratio > on (job, pool) group_left () poolwatch:threshold{threshold="connection_use_critical_ratio"}
        unless poolwatch_connection_pool_waiters == 0
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is
          {{ $value | humanizePercentage }} in use.
        description: |-
          Full with waiters means a slow database. Long-held idle connections mean a leak, or a transaction around a slow call. Short holds mean that the pool is too small. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionpoolsaturated'
    - alert: ConnectionAcquireSlow
      expr: poolwatch:connection_pool_wait:seconds > on (job, pool) group_left () poolwatch:threshold{threshold="connection_acquire_warning_seconds"}
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} keeps
          callers waiting for {{ $value | humanizeDuration }}.
        description: |-
          That is the p99 wait or the oldest waiter's, whichever is longer. The status page shows who holds the connections. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionacquireslow'
    - alert: ConnectionAcquireSlow
      expr: poolwatch:connection_pool_wait:seconds > on (job, pool) group_left () poolwatch:threshold{threshold="connection_acquire_critical_seconds"}
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} keeps
          callers waiting for {{ $value | humanizeDuration }}.
        description: |-
          That is the p99 wait or the oldest waiter's, whichever is longer. The status page shows who holds the connections. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionacquireslow'
    - alert: ConnectionAcquireTimeouts
      expr: poolwatch:connection_pool_acquire_timeouts:increase5m > on (job, pool) group_left () poolwatch:threshold{threshold="connection_acquire_timeouts"}
      labels:
        severity: warning
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} timed
          out about {{ $value | printf "%.0f" }} callers in five minutes.
        description: |-
          They never got a connection. The status page shows who holds the connections. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionacquiretimeouts'
    - alert: ConnectionLeak
      expr: poolwatch_connection_pool_oldest_checkout_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="connection_leak_seconds"}
      labels:
        severity: warning
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has
          had a connection checked out for {{ $value | humanizeDuration }}.
        description: |-
          It was probably never returned. The status page shows the line that checked it out. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionleak'
    - alert: ConnectionsDiscarded
      expr: increase(poolwatch_connection_pool_connections_discarded_total[5m]) > on (job, pool) group_left () poolwatch:threshold{threshold="connection_discards"}
      for: 10m
      labels:
        severity: info
      annotations:
        summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} discarded
          about {{ $value | printf "%.0f" }} connections in five minutes.
        description: It is smaller than the number of its callers, so each of those paid for a new connection.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#connectionsdiscarded'
  - name: poolwatch-databases
    interval: 15s
    rules:
    - alert: DatabaseUnreachable
      expr: poolwatch_db_up == 0
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Database {{ $labels.target }} does not answer poolwatch at {{ $labels.instance }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- range query (printf "poolwatch_db_down_reason{%s} == 1" $here) -}}
            The reason is "{{ .Labels.reason }}".{{ " " }}
          {{- end -}}
          Until it answers, none of its other alerts can fire.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#databaseunreachable'
    - alert: DatabaseNearMaxConnections
      expr: poolwatch:db_connections:ratio > on (job, target) group_left () poolwatch:threshold{threshold="db_connections_ratio"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} has {{ $value | humanizePercentage }} of its connections in use.
        description: At the limit it refuses new clients, and that may include whoever comes to repair it.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#databasenearmaxconnections'
    - alert: DatabaseTurnedReadOnly
      expr: poolwatch_db_read_only == 1 and min_over_time(poolwatch_db_read_only[1h]) == 0
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} took writes within the last hour, and is now read-only.
        description: Writers that still connect to it fail. After a failover, point them at the new primary.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#databaseturnedreadonly'
    - alert: DatabaseIdleTransaction
      expr: poolwatch_db_oldest_idle_transaction_seconds > on (job, target) group_left () poolwatch:threshold{threshold="db_idle_transaction_seconds"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} has an idle transaction that has been open for {{ $value | humanizeDuration
          }}.
        description: It keeps its locks. The next DDL on a table that it touched will queue behind it, and so will every query
          after that.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#databaseidletransaction'
    - alert: DatabaseLongDDL
      expr: poolwatch_db_oldest_ddl_seconds > on (job, target) group_left () poolwatch:threshold{threshold="db_ddl_seconds"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} has a DDL statement that began {{ $value | humanizeDuration }} ago.
        description: It may be working, or waiting for a lock. Even an online change needs an exclusive lock before it ends.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#databaselongddl'
    - alert: DatabaseSlowQueries
      expr: |
        (
          poolwatch_db_slow_queries_running + increase(poolwatch_db_slow_queries_total[2m])
          or poolwatch_db_slow_queries_running
          or increase(poolwatch_db_slow_queries_total[2m])
        ) > on (job, target) group_left () poolwatch:threshold{threshold="db_slow_queries"}
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} has about {{ $value | printf "%.0f" }} slow queries, running or ended in the
          last two minutes.
        description: Each one holds a connection, and often a worker, for as long as it runs.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#databaseslowqueries'
    - alert: CoreTableSlowQueries
      expr: poolwatch_db_core_table_slow_queries_running > on (job, target) group_left () poolwatch:threshold{threshold="db_core_table_slow_queries"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: 'Core table {{ $labels.schema }}.{{ $labels.table }} of {{ $labels.target }} has slow queries running: {{
          $value | printf "%.0f" }}.'
        description: Any DDL on the table would now queue behind them, and stop all of its traffic.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#coretableslowqueries'
    - alert: TaskTableStuck
      expr: poolwatch_db_task_table_oldest_seconds{phase="working"} > on (job, table) group_left () poolwatch:threshold{threshold="task_working_seconds"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Task table {{ $labels.table }} of {{ $labels.target }} has a row in {{ $labels.status }} for {{ $value |
          humanizeDuration }}.
        description: The worker that claimed it has hung or died, and nothing will pick it up again.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#tasktablestuck'
    - alert: TaskTableBacklog
      expr: poolwatch_db_task_table_oldest_seconds{phase="pending"} > on (job, table) group_left () poolwatch:threshold{threshold="task_pending_seconds"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Task table {{ $labels.table }} of {{ $labels.target }} has a row in {{ $labels.status }} for {{ $value |
          humanizeDuration }}.
        description: Its workers are stopped, stuck or too few.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#tasktablebacklog'
    - alert: GuardActed
      expr: poolwatch:guard_actions:increase5m > 0
      labels:
        severity: warning
      annotations:
        summary: 'Guard on {{ $labels.target }} counted about {{ $value | printf "%.0f" }} actions in five minutes: {{ $labels.reason
          }}, {{ $labels.outcome }}.'
        description: Its log names each statement, and what cancelling it costs. A cancelled one has not been applied.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#guardacted'
    - alert: GuardPowerless
      expr: poolwatch_guard_watching == 0 or poolwatch_guard_can_cancel == 0
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Guard at {{ $labels.instance }} cannot see or cannot cancel statements on {{ $labels.target }}.
        description: It would not stop a runaway DDL. Its log says what it lacks.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#guardpowerless'
  - name: poolwatch-deadlocks
    interval: 5s
    rules:
    - alert: ExecutorDeadlocked
      expr: poolwatch_executor_deadlocked == 1
      for: 15s
      labels:
        severity: critical
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is deadlocked.
        description: |-
          Every worker waits for a task that is queued behind it. This will not recover by itself: restart the process. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executordeadlocked'
  - name: poolwatch-executors
    interval: 15s
    rules:
    - alert: ExecutorStalled
      expr: |
        poolwatch_executor_stalled_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="executor_stalled_seconds"}
        unless poolwatch_executor_stalled_seconds / histogram_quantile(0.9, poolwatch_executor_run_seconds_bucket)
          <= on (job, pool) group_left () poolwatch:threshold{threshold="executor_stalled_factor"}
        unless (poolwatch:executor_batch:present and poolwatch_executor_stalled_seconds <= on (job, pool) group_left () poolwatch:threshold{threshold="executor_stuck_seconds"})
      for: 30s
      labels:
        severity: critical
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has work queued,
          and has ended no task for {{ $value | humanizeDuration }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $busy := printf "poolwatch_executor_workers_busy{%s}" $here }}
          {{- $parents := printf "poolwatch_executor_workers_with_queued_children{%s} > 0" $here }}
          {{- if query (printf "%s >= %s" $parents $busy) -}}
            Every busy worker has children queued in its own pool, which is likely a deadlock on a latch.{{ " " }}
          {{- else }}{{ range query $parents -}}
            Busy workers with children queued in their own pool: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end }}{{ end }}
          {{- range query (printf "poolwatch_executor_workers_waiting_for_connection{%s} > 0" $here) -}}
            Workers waiting for connection pool {{ .Labels.connection_pool }}: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end -}}
          /debug/threads shows the line that the workers are on.
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorstalled'
    - alert: ExecutorTaskStuck
      expr: poolwatch_executor_oldest_running_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="executor_stuck_seconds"}
      labels:
        severity: warning
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has run one
          task for {{ $value | humanizeDuration }}.
        description: |-
          A call with no timeout can take a worker for good. /debug/threads shows the line that it is on. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executortaskstuck'
    - alert: ExecutorNestedSubmit
      expr: max_over_time(poolwatch:executor_nested_submits:increase5m[1h]) > on (job, pool) group_left () poolwatch:threshold{threshold="executor_nested_submits"}
      labels:
        severity: info
      annotations:
        summary: 'Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has tasks
          that submit to their own pool: about {{ $value | printf "%.0f" }} times in five minutes.'
        description: If the parents wait for those tasks, the pool deadlocks for good once every worker holds a parent.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executornestedsubmit'
    - alert: ExecutorBacklogGrowing
      expr: |
        poolwatch_executor_oldest_queued_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="executor_backlog_seconds"}
        and (
          poolwatch:executor_submitted:rate2m > poolwatch:executor_completed:rate2m
          or sum without (reason) (irate(poolwatch_executor_tasks_rejected_total{reason="full"}[2m])) > 0
        )
        unless max_over_time(poolwatch:executor_queue_growth:irate[40s]) < 0
        unless poolwatch:executor_batch:present
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is falling
          behind, and its oldest queued task is {{ $value | humanizeDuration }} old.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- range query (printf "poolwatch:executor_submitted:rate2m{%s}" $here) -}}
            It accepts {{ printf "%.1f" .Value }} tasks a second.{{ " " }}
          {{- end }}
          {{- range query (printf "poolwatch:executor_completed:rate2m{%s}" $here) -}}
            It completes {{ printf "%.1f" .Value }}.{{ " " }}
          {{- end }}
          {{- range query (printf "poolwatch:executor_time_to_full:seconds{%s} > 0" $here) -}}
            Its queue will be full in {{ .Value | humanizeDuration }}.{{ " " }}
          {{- end -}}
          A longer run time means that tasks got slower; otherwise there is more traffic.
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorbackloggrowing'
    - alert: ExecutorQueueWaitHigh
      expr: |
        poolwatch:executor_queue_wait_seconds:p99 > on (job, pool) group_left () poolwatch:threshold{threshold="executor_queue_wait_seconds"}
        unless max_over_time(poolwatch:executor_batch:present[3m])
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has a p99
          queue wait of {{ $value | humanizeDuration }}.
        description: |-
          Tasks spend this long waiting for a worker, on top of their run time. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorqueuewaithigh'
    - alert: ExecutorQueueNearlyFull
      expr: |
        (
          poolwatch_executor_queue_fullness_ratio
          or poolwatch_executor_queue_size / (poolwatch_executor_queue_capacity > 0)
        ) > on (job, pool) group_left () poolwatch:threshold{threshold="executor_queue_fullness_ratio"}
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has its queue
          {{ $value | humanizePercentage }} full.
        description: |-
          Once it is full, new tasks are refused or their callers block. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorqueuenearlyfull'
    - alert: ExecutorRejecting
      expr: poolwatch:executor_rejected:increase5m{reason="full"} > on (job, pool) group_left () poolwatch:threshold{threshold="executor_rejections"}
      labels:
        severity: warning
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} refused about
          {{ $value | printf "%.0f" }} tasks in five minutes.
        description: |-
          Its queue was full. That work is lost unless the callers try again. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorrejecting'
    - alert: ExecutorFailing
      expr: |
        poolwatch:executor_errors:ratio2m{pool!~"anyio|asgiref|asgiref-shared|asyncio"} > on (job, pool) group_left () poolwatch:threshold{threshold="executor_error_ratio"}
        and poolwatch:executor_results:increase2m >= on (job, pool) group_left () poolwatch:threshold{threshold="executor_min_tasks"}
        unless (
          poolwatch:executor_errors:ratio2m{pool=~"gunicorn|uwsgi|waitress|granian|celery"}
          and on (job, instance) poolwatch_operation_in_progress
        )
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} fails in {{
          $value | humanizePercentage }} of its tasks.
        description: |-
          Errors and timeouts both count. A task's exception is logged nowhere unless someone reads its future. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorfailing'
    - alert: ExecutorSlowAndFailing
      expr: |
        poolwatch:executor_queue_wait_seconds:p99 > on (job, pool) group_left () poolwatch:threshold{threshold="executor_queue_wait_seconds"}
        and poolwatch:executor_errors:ratio2m > on (job, pool) group_left () poolwatch:threshold{threshold="executor_slow_error_ratio"}
        and poolwatch:executor_results:increase2m >= on (job, pool) group_left () poolwatch:threshold{threshold="executor_min_tasks"}
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has a p99
          queue wait of {{ $value | humanizeDuration }}, and its tasks are failing.
        description: |-
          Tasks are probably missing their deadlines in the queue, and retries will deepen it. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorslowandfailing'
  - name: poolwatch-java
    interval: 15s
    rules:
    - record: poolwatch_executor_queue_size
      expr: max without (name) (label_replace(executor_queued_tasks, "pool", "$1", "name", "(.*)"))
    - record: poolwatch_executor_queue_capacity
      expr: |
        max without (name) (
          label_replace(executor_queued_tasks + (executor_queue_remaining_tasks < 1e9), "pool", "$1", "name", "(.*)")
        )
    - record: poolwatch_executor_workers
      expr: max without (name) (label_replace(executor_pool_size_threads, "pool", "$1", "name", "(.*)"))
    - record: poolwatch_executor_workers_busy
      expr: max without (name) (label_replace(executor_active_threads, "pool", "$1", "name", "(.*)"))
    - record: poolwatch_executor_workers_max
      expr: max without (name) (label_replace(executor_pool_max_threads < 1e9, "pool", "$1", "name", "(.*)"))
    - record: poolwatch_executor_utilization_ratio
      expr: |
        max without (name) (
          label_replace(executor_active_threads / (executor_pool_max_threads < 1e9), "pool", "$1", "name", "(.*)")
        )
    - record: poolwatch_executor_queue_wait_seconds_bucket
      expr: max without (name) (label_replace(executor_idle_seconds_bucket, "pool", "$1", "name", "(.*)"))
    - record: poolwatch_executor_run_seconds_bucket
      expr: max without (name) (label_replace(executor_seconds_bucket, "pool", "$1", "name", "(.*)"))
    - record: poolwatch:java_completed:total
      expr: max without (name) (label_replace(executor_completed_tasks_total, "pool", "$1", "name", "(.*)"))
    - record: poolwatch:executor_completed:rate2m
      expr: rate(poolwatch:java_completed:total[2m])
    - record: poolwatch:executor_queue_growth:irate
      expr: deriv(poolwatch_executor_queue_size[1m]) and poolwatch:java_completed:total
    - record: poolwatch:executor_submitted:rate2m
      expr: |
        clamp_min(rate(poolwatch:java_completed:total[2m]) + deriv(poolwatch_executor_queue_size[2m]), 0)
    - record: poolwatch:java_waiting:tasks
      expr: |
        poolwatch_executor_queue_size > 0 and poolwatch:java_completed:total
        unless poolwatch_executor_workers_busy < clamp_min(poolwatch_executor_workers, 1)
    - record: poolwatch_executor_oldest_queued_seconds
      expr: |
        (poolwatch:java_waiting:tasks or 0 * poolwatch:java_completed:total)
        / (poolwatch:executor_submitted:rate2m > 0)
    - record: poolwatch:java_progress:timestamp
      expr: |
        poolwatch:java_progress:timestamp
          and poolwatch:java_waiting:tasks
          and idelta(poolwatch:java_completed:total[1m]) == 0
        or time() + 0 * poolwatch:java_completed:total
    - record: poolwatch_executor_stalled_seconds
      expr: time() - poolwatch:java_progress:timestamp
    - record: poolwatch_connection_pool_in_use
      expr: hikaricp_connections_active
    - record: poolwatch_connection_pool_idle
      expr: hikaricp_connections_idle
    - record: poolwatch_connection_pool_max
      expr: hikaricp_connections_max
    - record: poolwatch_connection_pool_utilization_ratio
      expr: hikaricp_connections_active / (hikaricp_connections_max > 0)
    - record: poolwatch_connection_pool_waiters
      expr: hikaricp_connections_pending
    - record: poolwatch_connection_pool_acquire_timeouts_total
      expr: hikaricp_connections_timeout_total
    - record: poolwatch_connection_pool_acquire_seconds_bucket
      expr: hikaricp_connections_acquire_seconds_bucket
    - record: poolwatch_connection_pool_hold_seconds_bucket
      expr: hikaricp_connections_usage_seconds_bucket
  - name: poolwatch-locks
    interval: 5s
    rules:
    - record: poolwatch:db_lock_waiters:stuck
      expr: |
        poolwatch_db_lock_waiters{kind="row"}
          - ignoring (kind) group_left () sum without (schema, table) (poolwatch_db_hot_row_waiters)
        or poolwatch_db_lock_waiters
    - record: poolwatch:starved_pool:taken
      expr: |
        poolwatch_connection_pool_in_use > 0
          and poolwatch_connection_pool_oldest_waiter_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="connection_acquire_critical_seconds"}
        or poolwatch_executor_workers_busy{pool=~"gunicorn|uwsgi|waitress|granian"} > 0
          and poolwatch_executor_oldest_queued_seconds{pool=~"gunicorn|uwsgi|waitress|granian"} > on (job, pool) group_left () poolwatch:threshold{threshold="executor_request_wait_seconds"}
    - record: poolwatch:db_lock_waiters:starving
      expr: |
        poolwatch:db_lock_waiters:stuck >= on (cluster, database) group_left ()
          min by (cluster, database) (poolwatch:starved_pool:taken{database!=""}) / 2
        or poolwatch:db_lock_waiters:stuck >= on (cluster, job, instance) group_left ()
          min by (cluster, job, instance) (poolwatch:starved_pool:taken) / 2
    - alert: MetadataLockPileUp
      expr: |
        (
          poolwatch:db_lock_waiters:stuck{kind="metadata"} >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_waiters"}
          or poolwatch:db_lock_waiters:starving{kind="metadata"}
        )
        unless poolwatch_db_lock_oldest_wait_seconds <= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_wait_seconds"}
      for: 15s
      labels:
        severity: critical
      annotations:
        summary: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $tables := printf "poolwatch_db_table_lock_waiters{%skind=%q,table!=''}" $here $labels.kind }}
          {{- if and (eq $labels.kind "metadata") (not (query $tables)) }}
            {{- $tables = printf "poolwatch_db_waiting_ddl_session_id{%stable!=''}" $here }}
          {{- end }}
          {{- printf "%.0f" $value }} sessions of {{ $labels.target }} wait for a {{ $labels.kind }} lock
          {{- range $rank, $one := query (printf "sort_desc(topk(3, %s))" $tables) }}
            {{- if $rank }}, {{ else }} on {{ end }}{{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}
          {{- end }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $kind := printf "%skind=%q" $here $labels.kind }}
          {{- range query (printf "poolwatch_db_lock_oldest_wait_seconds{%s}" $kind) -}}
            The oldest has waited for {{ .Value | humanizeDuration }}.{{ " " }}
          {{- end }}

          {{- /* A root of another kind counts if it holds up more sessions than wait for its own kind of lock. */}}
          {{- $held := printf "poolwatch_db_root_blocker_waiters{%s}" $kind }}
          {{- if not (query $held) }}
            {{- $held = printf "poolwatch_db_root_blocker_waiters{%s} > on (kind) group_left ()" $here }}
            {{- $held = printf "(%s poolwatch_db_lock_waiters{%s})" $held $here }}
          {{- end }}
          {{- $ids := printf "(poolwatch_db_root_blocker_session_id{%s} and %s)" $here $held }}
          {{- $roots := query (printf "(%s and topk(3, %s))" $ids $held) | sortByLabel "table" }}
          {{- range query (printf "sum(poolwatch_db_root_sessions{%s} and on (kind) %s)" $here $held) }}
            {{- if eq .Value 1.0 }}There is 1 root blocker:
            {{- else }}There are {{ printf "%.0f" .Value }} root blockers. The worst or oldest:{{ end }}
          {{- else -}}
            The root blocker cannot be seen: `poolwatch blockers` shows what can, and `poolwatch check` says why.
          {{- end }}
          {{- range $roots }}
            {{- "\n" }}- {{ if eq .Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" .Value }} ({{ with .Labels.user }}user {{ . }}, {{ end }}
              {{- $root := printf "(poolwatch_db_root_blocker_session_id{%s} == %.0f)" $here .Value }}
              {{- $about := "topk(1, poolwatch_db_root_blocker_%s and ignoring (program) %s)" }}
              {{- range query (printf $about "program_info" $root) }}program {{ .Labels.program }}, {{ end }}
              {{- .Labels.state | reReplaceAll "_" " " | reReplaceAll "unknown" "state unknown" }}
              {{- range query (printf $about "rows_changed" $root) }}, rows changed: {{ printf "%.0f" .Value }}{{ end -}}
            ){{ end }}
            {{- "" }}, with a {{ .Labels.kind }} lock
            {{- if .Labels.table }} on {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}
            {{- /* An application's connection is named only if it alone has that id on that server. */}}
            {{- $server := printf "poolwatch_db_root_blocker_server_session_id{%s} == %.0f" $here .Value }}
            {{- $same := "poolwatch_connection_pool_held_session_id == %.0f and on (cluster, server) %s" }}
            {{- $holders := query (printf $same .Value $server) }}
            {{- if eq (len $holders) 1 }}{{ with (first $holders).Labels -}}
              , held by {{ .job }} ({{ .instance }})
              {{- with .operation }} in {{ . }}{{ end }}{{ with .site }} at {{ . }}{{ end }}
            {{- end }}{{ end }}
          {{- end }}

          {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#metadatalockpileup'
    - alert: ServerLockPileUp
      expr: |
        (
          poolwatch:db_lock_waiters:stuck{kind=~"global|flush|table"} >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_waiters"}
          or poolwatch:db_lock_waiters:starving{kind=~"global|flush|table"}
        )
        unless poolwatch_db_lock_oldest_wait_seconds <= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_wait_seconds"}
      for: 15s
      labels:
        severity: critical
      annotations:
        summary: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $tables := printf "poolwatch_db_table_lock_waiters{%skind=%q,table!=''}" $here $labels.kind }}
          {{- if and (eq $labels.kind "metadata") (not (query $tables)) }}
            {{- $tables = printf "poolwatch_db_waiting_ddl_session_id{%stable!=''}" $here }}
          {{- end }}
          {{- printf "%.0f" $value }} sessions of {{ $labels.target }} wait for a {{ $labels.kind }} lock
          {{- range $rank, $one := query (printf "sort_desc(topk(3, %s))" $tables) }}
            {{- if $rank }}, {{ else }} on {{ end }}{{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}
          {{- end }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $kind := printf "%skind=%q" $here $labels.kind }}
          {{- range query (printf "poolwatch_db_lock_oldest_wait_seconds{%s}" $kind) -}}
            The oldest has waited for {{ .Value | humanizeDuration }}.{{ " " }}
          {{- end }}

          {{- /* A root of another kind counts if it holds up more sessions than wait for its own kind of lock. */}}
          {{- $held := printf "poolwatch_db_root_blocker_waiters{%s}" $kind }}
          {{- if not (query $held) }}
            {{- $held = printf "poolwatch_db_root_blocker_waiters{%s} > on (kind) group_left ()" $here }}
            {{- $held = printf "(%s poolwatch_db_lock_waiters{%s})" $held $here }}
          {{- end }}
          {{- $ids := printf "(poolwatch_db_root_blocker_session_id{%s} and %s)" $here $held }}
          {{- $roots := query (printf "(%s and topk(3, %s))" $ids $held) | sortByLabel "table" }}
          {{- range query (printf "sum(poolwatch_db_root_sessions{%s} and on (kind) %s)" $here $held) }}
            {{- if eq .Value 1.0 }}There is 1 root blocker:
            {{- else }}There are {{ printf "%.0f" .Value }} root blockers. The worst or oldest:{{ end }}
          {{- else -}}
            The root blocker cannot be seen: `poolwatch blockers` shows what can, and `poolwatch check` says why.
          {{- end }}
          {{- range $roots }}
            {{- "\n" }}- {{ if eq .Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" .Value }} ({{ with .Labels.user }}user {{ . }}, {{ end }}
              {{- $root := printf "(poolwatch_db_root_blocker_session_id{%s} == %.0f)" $here .Value }}
              {{- $about := "topk(1, poolwatch_db_root_blocker_%s and ignoring (program) %s)" }}
              {{- range query (printf $about "program_info" $root) }}program {{ .Labels.program }}, {{ end }}
              {{- .Labels.state | reReplaceAll "_" " " | reReplaceAll "unknown" "state unknown" }}
              {{- range query (printf $about "rows_changed" $root) }}, rows changed: {{ printf "%.0f" .Value }}{{ end -}}
            ){{ end }}
            {{- "" }}, with a {{ .Labels.kind }} lock
            {{- if .Labels.table }} on {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}
            {{- /* An application's connection is named only if it alone has that id on that server. */}}
            {{- $server := printf "poolwatch_db_root_blocker_server_session_id{%s} == %.0f" $here .Value }}
            {{- $same := "poolwatch_connection_pool_held_session_id == %.0f and on (cluster, server) %s" }}
            {{- $holders := query (printf $same .Value $server) }}
            {{- if eq (len $holders) 1 }}{{ with (first $holders).Labels -}}
              , held by {{ .job }} ({{ .instance }})
              {{- with .operation }} in {{ . }}{{ end }}{{ with .site }} at {{ . }}{{ end }}
            {{- end }}{{ end }}
          {{- end }}

          {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#serverlockpileup'
    - alert: RowLockPileUp
      expr: |
        (
          poolwatch:db_lock_waiters:stuck{kind="row"} >= on (job, target) group_left () poolwatch:threshold{threshold="db_row_lock_waiters"}
          or poolwatch:db_lock_waiters:starving{kind="row"}
        )
        unless poolwatch_db_lock_oldest_wait_seconds <= on (job, target) group_left () poolwatch:threshold{threshold="db_row_lock_wait_seconds"}
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $tables := printf "poolwatch_db_table_lock_waiters{%skind=%q,table!=''}" $here $labels.kind }}
          {{- if and (eq $labels.kind "metadata") (not (query $tables)) }}
            {{- $tables = printf "poolwatch_db_waiting_ddl_session_id{%stable!=''}" $here }}
          {{- end }}
          {{- printf "%.0f" $value }} sessions of {{ $labels.target }} wait for a {{ $labels.kind }} lock
          {{- range $rank, $one := query (printf "sort_desc(topk(3, %s))" $tables) }}
            {{- if $rank }}, {{ else }} on {{ end }}{{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}
          {{- end }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $kind := printf "%skind=%q" $here $labels.kind }}
          {{- range query (printf "poolwatch_db_lock_oldest_wait_seconds{%s}" $kind) -}}
            The oldest has waited for {{ .Value | humanizeDuration }}.{{ " " }}
          {{- end }}

          {{- /* A root of another kind counts if it holds up more sessions than wait for its own kind of lock. */}}
          {{- $held := printf "poolwatch_db_root_blocker_waiters{%s}" $kind }}
          {{- if not (query $held) }}
            {{- $held = printf "poolwatch_db_root_blocker_waiters{%s} > on (kind) group_left ()" $here }}
            {{- $held = printf "(%s poolwatch_db_lock_waiters{%s})" $held $here }}
          {{- end }}
          {{- $ids := printf "(poolwatch_db_root_blocker_session_id{%s} and %s)" $here $held }}
          {{- $roots := query (printf "(%s and topk(3, %s))" $ids $held) | sortByLabel "table" }}
          {{- range query (printf "sum(poolwatch_db_root_sessions{%s} and on (kind) %s)" $here $held) }}
            {{- if eq .Value 1.0 }}There is 1 root blocker:
            {{- else }}There are {{ printf "%.0f" .Value }} root blockers. The worst or oldest:{{ end }}
          {{- else -}}
            The root blocker cannot be seen: `poolwatch blockers` shows what can, and `poolwatch check` says why.
          {{- end }}
          {{- range $roots }}
            {{- "\n" }}- {{ if eq .Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" .Value }} ({{ with .Labels.user }}user {{ . }}, {{ end }}
              {{- $root := printf "(poolwatch_db_root_blocker_session_id{%s} == %.0f)" $here .Value }}
              {{- $about := "topk(1, poolwatch_db_root_blocker_%s and ignoring (program) %s)" }}
              {{- range query (printf $about "program_info" $root) }}program {{ .Labels.program }}, {{ end }}
              {{- .Labels.state | reReplaceAll "_" " " | reReplaceAll "unknown" "state unknown" }}
              {{- range query (printf $about "rows_changed" $root) }}, rows changed: {{ printf "%.0f" .Value }}{{ end -}}
            ){{ end }}
            {{- "" }}, with a {{ .Labels.kind }} lock
            {{- if .Labels.table }} on {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}
            {{- /* An application's connection is named only if it alone has that id on that server. */}}
            {{- $server := printf "poolwatch_db_root_blocker_server_session_id{%s} == %.0f" $here .Value }}
            {{- $same := "poolwatch_connection_pool_held_session_id == %.0f and on (cluster, server) %s" }}
            {{- $holders := query (printf $same .Value $server) }}
            {{- if eq (len $holders) 1 }}{{ with (first $holders).Labels -}}
              , held by {{ .job }} ({{ .instance }})
              {{- with .operation }} in {{ . }}{{ end }}{{ with .site }} at {{ . }}{{ end }}
            {{- end }}{{ end }}
          {{- end }}

          {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#rowlockpileup'
    - alert: LockPileUpRecent
      expr: |
        max without (alertname, alertstate, severity, kind) (
          max_over_time(
            ALERTS{alertname=~"(Metadata|Server|Row)LockPileUp|HotRow", severity="critical", alertstate="firing"}[3m]
          )
        )
      labels:
        severity: info
      annotations:
        summary: Database {{ $labels.target }} has had a lock pile-up within the last three minutes.
        description: This alert exists to mute the pile-up's symptoms while they fade.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#lockpileuprecent'
  - name: poolwatch-contention
    interval: 15s
    rules:
    - alert: LockWaitLong
      expr: |
        poolwatch:db_lock_waiters:stuck{kind=~"metadata|global|flush|table|row"} > 0
        and poolwatch_db_lock_oldest_wait_seconds > on (job, target) group_left () poolwatch:threshold{threshold="db_lock_long_wait_seconds"}
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: 'Sessions of {{ $labels.target }} in a long wait for a {{ $labels.kind }} lock: {{ $value | printf "%.0f"
          }}.'
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $kind := printf "%skind=%q" $here $labels.kind }}
          {{- range query (printf "poolwatch_db_lock_oldest_wait_seconds{%s}" $kind) -}}
            The oldest has waited for {{ .Value | humanizeDuration }}.{{ " " }}
          {{- end }}

          {{- /* A root of another kind counts if it holds up more sessions than wait for its own kind of lock. */}}
          {{- $held := printf "poolwatch_db_root_blocker_waiters{%s}" $kind }}
          {{- if not (query $held) }}
            {{- $held = printf "poolwatch_db_root_blocker_waiters{%s} > on (kind) group_left ()" $here }}
            {{- $held = printf "(%s poolwatch_db_lock_waiters{%s})" $held $here }}
          {{- end }}
          {{- $ids := printf "(poolwatch_db_root_blocker_session_id{%s} and %s)" $here $held }}
          {{- $roots := query (printf "(%s and topk(3, %s))" $ids $held) | sortByLabel "table" }}
          {{- range query (printf "sum(poolwatch_db_root_sessions{%s} and on (kind) %s)" $here $held) }}
            {{- if eq .Value 1.0 }}There is 1 root blocker:
            {{- else }}There are {{ printf "%.0f" .Value }} root blockers. The worst or oldest:{{ end }}
          {{- else -}}
            The root blocker cannot be seen: `poolwatch blockers` shows what can, and `poolwatch check` says why.
          {{- end }}
          {{- range $roots }}
            {{- "\n" }}- {{ if eq .Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" .Value }} ({{ with .Labels.user }}user {{ . }}, {{ end }}
              {{- $root := printf "(poolwatch_db_root_blocker_session_id{%s} == %.0f)" $here .Value }}
              {{- $about := "topk(1, poolwatch_db_root_blocker_%s and ignoring (program) %s)" }}
              {{- range query (printf $about "program_info" $root) }}program {{ .Labels.program }}, {{ end }}
              {{- .Labels.state | reReplaceAll "_" " " | reReplaceAll "unknown" "state unknown" }}
              {{- range query (printf $about "rows_changed" $root) }}, rows changed: {{ printf "%.0f" .Value }}{{ end -}}
            ){{ end }}
            {{- "" }}, with a {{ .Labels.kind }} lock
            {{- if .Labels.table }} on {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}
            {{- /* An application's connection is named only if it alone has that id on that server. */}}
            {{- $server := printf "poolwatch_db_root_blocker_server_session_id{%s} == %.0f" $here .Value }}
            {{- $same := "poolwatch_connection_pool_held_session_id == %.0f and on (cluster, server) %s" }}
            {{- $holders := query (printf $same .Value $server) }}
            {{- if eq (len $holders) 1 }}{{ with (first $holders).Labels -}}
              , held by {{ .job }} ({{ .instance }})
              {{- with .operation }} in {{ . }}{{ end }}{{ with .site }} at {{ . }}{{ end }}
            {{- end }}{{ end }}
          {{- end }}

          {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#lockwaitlong'
    - alert: HotRow
      expr: |
        max without (schema, table) (
          max_over_time(poolwatch_db_hot_row_wait_seconds[30s:15s]) > on (job, target) group_left () poolwatch:threshold{threshold="db_hot_row_warning_seconds"}
          and max_over_time(poolwatch_db_hot_row_waiters[30s:15s]) >= on (job, target) group_left () poolwatch:threshold{threshold="db_hot_row_waiters"}
        )
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} has a hot row, for which sessions wait up to {{ $value | humanizeDuration }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- range query (printf "topk(1, poolwatch_db_hot_row_waiters{%s})" $here) }}
            {{- printf "%.0f" .Value }} sessions take turns at a row
            {{- if .Labels.table }} of {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}.{{ " " }}
            {{- $row := printf "%sschema=%q,table=%q" $here .Labels.schema .Labels.table }}
            {{- range query (printf "poolwatch_db_hot_row_turnover{%s}" $row) -}}
              It changes hands {{ printf "%.1f" .Value }} times a second.{{ " " }}
            {{- end }}
          {{- end -}}
          No one session is to blame, and ending one will not help. Throttle what writes the row.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#hotrow'
    - alert: HotRow
      expr: |
        max without (schema, table) (
          max_over_time(poolwatch_db_hot_row_wait_seconds[30s:15s]) > on (job, target) group_left () poolwatch:threshold{threshold="db_hot_row_critical_seconds"}
          and max_over_time(poolwatch_db_hot_row_waiters[30s:15s]) >= on (job, target) group_left () poolwatch:threshold{threshold="db_hot_row_waiters"}
        )
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Database {{ $labels.target }} has a hot row, for which sessions wait up to {{ $value | humanizeDuration }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- range query (printf "topk(1, poolwatch_db_hot_row_waiters{%s})" $here) }}
            {{- printf "%.0f" .Value }} sessions take turns at a row
            {{- if .Labels.table }} of {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}.{{ " " }}
            {{- $row := printf "%sschema=%q,table=%q" $here .Labels.schema .Labels.table }}
            {{- range query (printf "poolwatch_db_hot_row_turnover{%s}" $row) -}}
              It changes hands {{ printf "%.1f" .Value }} times a second.{{ " " }}
            {{- end }}
          {{- end -}}
          No one session is to blame, and ending one will not help. Throttle what writes the row.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#hotrow'
    - record: poolwatch:db_deadlocks:per_minute
      expr: 60 * rate(poolwatch_db_deadlocks_total[2m]) unless increase(poolwatch_db_deadlocks_total[45s]) == 0
    - record: poolwatch:db_lock_wait_timeouts:per_minute
      expr: |
        60 * rate(poolwatch_db_lock_wait_timeouts_total[2m])
        unless increase(poolwatch_db_lock_wait_timeouts_total[45s]) == 0
    - alert: DeadlockStorm
      expr: poolwatch:db_deadlocks:per_minute >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_errors_warning_per_minute"}
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Database {{ $labels.target }} breaks {{ $value | printf "%.0f" }} deadlocks a minute.
        description: Each rolls a transaction back. Run fewer of them at once, and have retries back off.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#deadlockstorm'
    - alert: DeadlockStorm
      expr: poolwatch:db_deadlocks:per_minute >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_errors_critical_per_minute"}
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Database {{ $labels.target }} breaks {{ $value | printf "%.0f" }} deadlocks a minute.
        description: Each rolls a transaction back. Run fewer of them at once, and have retries back off.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#deadlockstorm'
    - alert: LockTimeoutStorm
      expr: poolwatch:db_lock_wait_timeouts:per_minute >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_errors_warning_per_minute"}
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: On {{ $labels.target }}, {{ $value | printf "%.0f" }} statements a minute give up waiting for a lock.
        description: Each fails, and leaves the queue too short to look like a pile-up. `poolwatch blockers` names the holder.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#locktimeoutstorm'
    - alert: LockTimeoutStorm
      expr: poolwatch:db_lock_wait_timeouts:per_minute >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_errors_critical_per_minute"}
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: On {{ $labels.target }}, {{ $value | printf "%.0f" }} statements a minute give up waiting for a lock.
        description: Each fails, and leaves the queue too short to look like a pile-up. `poolwatch blockers` names the holder.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#locktimeoutstorm'
    - alert: ReplicationBlocked
      expr: poolwatch_db_replication_blocked_seconds > on (job, target) group_left () poolwatch:threshold{threshold="db_replication_warning_seconds"}
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: Replication on {{ $labels.target }} is held up, so reads there are stale.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- "" }}Its present wait has lasted {{ $value | humanizeDuration }}
          {{- with query (printf "poolwatch_db_replication_blocker_session_id{%s}" $here) }}
            {{- $root := first . }}, behind{{ " " }}
            {{- if eq $root.Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" $root.Value }} ({{ with $root.Labels.user }}user {{ . }}, {{ end }}
              {{- $root.Labels.state | reReplaceAll "_" " " }})
            {{- end }}.
            {{- $kind := printf "%skind=%q" $here $root.Labels.kind }}
            {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}
          {{- else }}. `poolwatch blockers` lists the suspects.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#replicationblocked'
    - alert: ReplicationBlocked
      expr: |
        poolwatch_db_replication_blocked_seconds > on (job, target) group_left () poolwatch:threshold{threshold="db_replication_critical_seconds"}
        or poolwatch_db_replication_blocked_seconds
          and poolwatch_db_replication_blocked_seconds offset 2m > 0
          and min_over_time(poolwatch_db_replication_blocked_seconds[2m]) > 0
          and max_over_time(poolwatch_db_replication_blocked_seconds[2m]) > on (job, target) group_left () poolwatch:threshold{threshold="db_replication_warning_seconds"}
      labels:
        severity: critical
      annotations:
        summary: Replication on {{ $labels.target }} is held up, so reads there are stale.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- "" }}Its present wait has lasted {{ $value | humanizeDuration }}
          {{- with query (printf "poolwatch_db_replication_blocker_session_id{%s}" $here) }}
            {{- $root := first . }}, behind{{ " " }}
            {{- if eq $root.Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" $root.Value }} ({{ with $root.Labels.user }}user {{ . }}, {{ end }}
              {{- $root.Labels.state | reReplaceAll "_" " " }})
            {{- end }}.
            {{- $kind := printf "%skind=%q" $here $root.Labels.kind }}
            {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}
          {{- else }}. `poolwatch blockers` lists the suspects.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#replicationblocked'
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
        description: Prometheus has renamed poolwatch's to exported_{{ $labels.label }}, so alerts and dashboards name the
          wrong thing, and overrides miss. Rename the target's label, or set honor_labels to true for the job.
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
  - name: poolwatch-retry-loops
    interval: 5s
    rules:
    - alert: RetryLoop
      expr: poolwatch_operation_max_repeats >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_repeats"}
      for: 15s
      labels:
        severity: critical
      annotations:
        summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} ran
          one key {{ $value | printf "%.0f" }} times in a minute.
        description: |-
          Work that should run once is being repeated, and each run may count as a success. The status page shows the key. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#retryloop'
  - name: poolwatch-operations
    interval: 15s
    rules:
    - alert: OperationSlow
      expr: |
        poolwatch:operation_duration_seconds:p99 > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
        or (
          poolwatch:operation_duration_seconds:median15m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
          and poolwatch:operation_results:increase15m >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_min_runs"}
          unless poolwatch:operation_duration_seconds:p99
        )
        or (
          poolwatch:operation_slow_instance:seconds
          unless ignoring (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) poolwatch:operation_duration_seconds:p99 > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
        )
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has
          runs that take {{ $value | humanizeDuration }}.
        description: |-
          Over one run in a hundred exceeds its latency budget. If it is meant to be this slow, give it a budget of its own. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }} {{- if not $labels.instance }}
            {{- $failing := printf "topk(1, poolwatch:operation_instance_errors:ratio2m{%s})" $here }}
            {{- range or (query $failing) (query (printf "topk(1, poolwatch:operation_slow_instance:seconds{%s})" $here)) }}
              {{- "\n" }}It is worst on {{ .Labels.instance }}.
            {{- end }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#operationslow'
    - alert: OperationFailing
      expr: |
        poolwatch:operation_errors:ratio2m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_error_ratio"}
        and (
          poolwatch:operation_results:increase2m >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_min_runs"}
          or poolwatch:operation_results:increase15m >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_min_runs"}
            and poolwatch:operation_errors:ratio15m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_error_ratio"}
        )
        or (
          poolwatch:operation_instance_errors:ratio2m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_error_ratio"}
          and poolwatch:operation_instance_results:increase2m >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_min_runs"}
          unless ignoring (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) poolwatch:operation_errors:ratio2m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_error_ratio"}
        )
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} fails
          in {{ $value | humanizePercentage }} of its runs.
        description: |-
          Errors and timeouts both count. Timeouts point to a pool or a lock; quick errors, to a release or a dependency. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }} {{- if not $labels.instance }}
            {{- $failing := printf "topk(1, poolwatch:operation_instance_errors:ratio2m{%s})" $here }}
            {{- range or (query $failing) (query (printf "topk(1, poolwatch:operation_slow_instance:seconds{%s})" $here)) }}
              {{- "\n" }}It is worst on {{ .Labels.instance }}.
            {{- end }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#operationfailing'
    - record: poolwatch:operation_slow_and_failing:seconds
      expr: |
        poolwatch:operation_duration_seconds:p99 > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
        and poolwatch:operation_errors:ratio2m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_slow_error_ratio"}
        and poolwatch:operation_results:increase2m >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_min_runs"}
    - alert: OperationSlowAndFailing
      expr: |
        poolwatch:operation_slow_and_failing:seconds
        or (
          poolwatch:operation_slow_instance:seconds > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
          and poolwatch:operation_instance_errors:ratio2m > on (job, operation) group_left () poolwatch:threshold{threshold="operation_slow_error_ratio"}
          and poolwatch:operation_instance_results:increase2m >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_min_runs"}
          unless ignoring (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) poolwatch:operation_slow_and_failing:seconds
        )
      for: 1m
      labels:
        severity: critical
      annotations:
        summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has
          runs that take {{ $value | humanizeDuration }}, and is failing.
        description: |-
          Its slowest runs are turning into errors, even if the mean looks well. Look for waiters on a pool that it shares. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }} {{- if not $labels.instance }}
            {{- $failing := printf "topk(1, poolwatch:operation_instance_errors:ratio2m{%s})" $here }}
            {{- range or (query $failing) (query (printf "topk(1, poolwatch:operation_slow_instance:seconds{%s})" $here)) }}
              {{- "\n" }}It is worst on {{ .Labels.instance }}.
            {{- end }}
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#operationslowandfailing'
    - alert: OperationStuck
      expr: poolwatch_operation_oldest_seconds > on (job, operation) group_left () poolwatch:threshold{threshold="operation_stuck_seconds"}
      labels:
        severity: warning
      annotations:
        summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has
          a run that began {{ $value | humanizeDuration }} ago.
        description: |-
          A run that never ends records no latency and no error. /debug/threads shows the line that it is on. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#operationstuck'
    - alert: EventLoopBlocked
      expr: |
        (
          poolwatch_event_loop_blocked_seconds > poolwatch:event_loop_lag_seconds:p99
          or poolwatch:event_loop_lag_seconds:p99
          or poolwatch_event_loop_blocked_seconds
        ) > on (job, loop) group_left () poolwatch:threshold{threshold="event_loop_lag_seconds"}
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Event loop {{ $labels.loop }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} runs {{
          $value | humanizeDuration }} late.
        description: |-
          A blocking call or a long computation on the loop delays every task on it. /debug/threads shows the line. {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#eventloopblocked'
  - name: poolwatch-queues
    interval: 15s
    rules:
    - alert: RequestsQueued
      expr: |
        max without (listener, pool) (
          poolwatch_listener_oldest_queued_seconds > on (job, listener) group_left () poolwatch:threshold{threshold="listener_wait_seconds"}
          or poolwatch_executor_oldest_queued_seconds{pool=~"gunicorn|uwsgi|waitress|granian"} > on (job, pool) group_left () poolwatch:threshold{threshold="executor_request_wait_seconds"}
        )
      for: 45s
      labels:
        severity: critical
      annotations:
        summary: Requests to {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} have waited for {{ $value | humanizeDuration
          }}, and no worker has taken them.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- range query (printf "poolwatch_listener_queue_size{%s} > 0" $here) | sortByLabel "listener" -}}
            Waiting to be accepted on {{ .Labels.listener }}: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end }}
          {{- range query (printf "poolwatch_executor_workers_busy{%spool=~'gunicorn|uwsgi|waitress|granian'}" $here) -}}
            Busy workers of {{ .Labels.pool }}: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end -}}
          The status page shows what the workers wait for.
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#requestsqueued'
    - alert: BrokerBacklog
      expr: poolwatch_broker_oldest_queued_seconds > on (job, queue) group_left () poolwatch:threshold{threshold="broker_wait_seconds"}
      for: 30s
      labels:
        severity: warning
      annotations:
        summary: Queue {{ $labels.queue }} of {{ $labels.job }} has a task that has waited for at least {{ $value | humanizeDuration
          }}.
        description: |-
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- range query (printf "poolwatch_broker_queue_size{%s}" $here) -}}
            Tasks in the broker: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end -}}
          Its workers are stuck or too few.
          {{- $here := "" }}{{ $process := "" }}
          {{- range $name, $text := $labels }}
            {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
              {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
              {{- $here = printf "%s%s=%q," $here $name $text }}
              {{- if not (match "^(operation|pool|loop|queue|reason)$" $name) }}
                {{- $process = printf "%s%s=%q," $process $name $text }}
              {{- end }}
            {{- end }}
          {{- end }}
          {{- $subject := or $labels.operation $labels.pool $labels.loop $labels.queue }}
          {{- $findings := "poolwatch_finding{%sseverity=~'critical|warning',%s}" }}
          {{- $findings = printf "bottomk(3, min by (kind, severity, subject, site) (%s))" $findings }}
          {{- $found := query (printf $findings $process (printf "subject=%q,role!='effect'" $subject)) }}
          {{- if or (not $subject) (query (printf $findings $process (printf "subject=%q,role='effect'" $subject))) }}
            {{- $found = query (printf $findings $process "role='cause'") }}
          {{- end }}
          {{- range $found | sortByLabel "kind" | sortByLabel "severity" }}
            {{- "\n" }}Cause: {{ .Labels.kind }}{{ with .Labels.subject }} in {{ . }}{{ end }}
            {{- with .Labels.site }}, at {{ . }}{{ end }}.
          {{- end }}
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#brokerbacklog'
    - alert: BrokerUnreadable
      expr: poolwatch_broker_unreadable == 1
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Queue {{ $labels.queue }} cannot be read from {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end
          }}.
        description: Tasks may be piling up unseen, and none may be reaching this worker. The status page has the error.
        runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#brokerunreadable'
  - name: poolwatch-operation-outcomes
    interval: 15s
    rules:
    - record: poolwatch:old_process:newly_scraped
      expr: time() - process_start_time_seconds > 600 unless on (job, instance) up offset 5m
    - record: poolwatch:operation_finished:increase2m
      expr: |
        poolwatch_operation_finished_total > 0
          unless poolwatch_operation_finished_total offset 2m
          unless on (job, instance) poolwatch:old_process:newly_scraped
          unless on (job, instance) (up offset 2m == 0 and max_over_time(up[1h] offset 2m) == 1)
        or
        increase(poolwatch_operation_finished_total[2m]) > 0
    - record: poolwatch:operation_finished:rate2m
      expr: |
        sum without (outcome, instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) (poolwatch:operation_finished:increase2m) / 120
        or 0 * sum without (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) (poolwatch_operation_in_progress)
    - record: poolwatch:operation_results:increase2m
      expr: sum without (outcome, instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash)
        (poolwatch:operation_finished:increase2m{outcome!="cancelled"})
    - record: poolwatch:operation_failures:increase2m
      expr: |
        sum without (outcome, instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) (poolwatch:operation_finished:increase2m{outcome=~"error|timeout"})
        or 0 * poolwatch:operation_results:increase2m
    - record: poolwatch:operation_errors:ratio2m
      expr: poolwatch:operation_failures:increase2m / poolwatch:operation_results:increase2m
    - record: poolwatch:operation_results:increase15m
      expr: sum_over_time(poolwatch:operation_results:increase2m[15m]) / 8
    - record: poolwatch:operation_errors:ratio15m
      expr: sum_over_time(poolwatch:operation_failures:increase2m[15m]) / 8 / poolwatch:operation_results:increase15m
    - record: poolwatch:operation_instance_results:increase2m
      expr: |
        sum without (outcome) (
          poolwatch:operation_finished:increase2m{outcome!="cancelled"}
          and ignoring (outcome) poolwatch:operation_finished:increase2m{outcome=~"error|timeout"}
        )
    - record: poolwatch:operation_instance_errors:ratio2m
      expr: |
        sum without (outcome) (poolwatch:operation_finished:increase2m{outcome=~"error|timeout"})
        / poolwatch:operation_instance_results:increase2m
  - name: poolwatch-operation-latency
    interval: 15s
    rules:
    - record: poolwatch:operation_duration_seconds_bucket:rate2m
      expr: sum without (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash)
        (rate(poolwatch_operation_duration_seconds_bucket[2m]))
    - record: poolwatch:operation_duration_seconds:p95
      expr: histogram_quantile(0.95, poolwatch:operation_duration_seconds_bucket:rate2m) >= 0
    - record: poolwatch:operation_duration_seconds:p99
      expr: histogram_quantile(0.99, poolwatch:operation_duration_seconds_bucket:rate2m) >= 0
    - record: poolwatch:operation_duration_seconds:median15m
      expr: histogram_quantile(0.5, sum_over_time(poolwatch:operation_duration_seconds_bucket:rate2m[15m])) >= 0
    - record: poolwatch:operation_slow_instance:seconds
      expr: |
        rate(poolwatch_operation_duration_seconds_sum[2m]) / rate(poolwatch_operation_duration_seconds_count[2m])
          > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
  - name: poolwatch-recording
    interval: 15s
    rules:
    - record: poolwatch:executor_submitted:rate2m
      expr: rate(poolwatch_executor_tasks_submitted_total[2m])
    - record: poolwatch:executor_completed:rate2m
      expr: sum without (outcome) (rate(poolwatch_executor_tasks_finished_total[2m]))
    - record: poolwatch:executor_utilization:ratio2m
      expr: rate(poolwatch_executor_busy_seconds_total[2m]) / (poolwatch_executor_workers_max > 0)
    - record: poolwatch:executor_queue_wait_seconds:p95
      expr: histogram_quantile(0.95, rate(poolwatch_executor_queue_wait_seconds_bucket[2m])) >= 0
    - record: poolwatch:executor_queue_wait_seconds:p99
      expr: histogram_quantile(0.99, rate(poolwatch_executor_queue_wait_seconds_bucket[2m])) >= 0
    - record: poolwatch:executor_run_seconds:p95
      expr: histogram_quantile(0.95, rate(poolwatch_executor_run_seconds_bucket[2m])) >= 0
    - record: poolwatch:executor_run_seconds:p99
      expr: histogram_quantile(0.99, rate(poolwatch_executor_run_seconds_bucket[2m])) >= 0
    - record: poolwatch:executor_finished:increase2m
      expr: |
        poolwatch_executor_tasks_finished_total
          unless last_over_time(poolwatch_executor_tasks_finished_total[1h] offset 2m)
          unless on (job, instance) poolwatch:old_process:newly_scraped
        or
        increase(poolwatch_executor_tasks_finished_total[2m])
    - record: poolwatch:executor_results:increase2m
      expr: sum without (outcome) (poolwatch:executor_finished:increase2m{outcome!="cancelled"})
    - record: poolwatch:executor_errors:ratio2m
      expr: |
        sum without (outcome) (poolwatch:executor_finished:increase2m{outcome=~"error|timeout"})
        / (poolwatch:executor_results:increase2m > 0)
    - record: poolwatch:executor_rejected:increase5m
      expr: |
        poolwatch_executor_tasks_rejected_total
          unless last_over_time(poolwatch_executor_tasks_rejected_total[1h] offset 5m)
          unless on (job, instance) poolwatch:old_process:newly_scraped
        or
        increase(poolwatch_executor_tasks_rejected_total[5m])
    - record: poolwatch:executor_nested_submits:increase5m
      expr: |
        poolwatch_executor_nested_submits_total
          unless last_over_time(poolwatch_executor_nested_submits_total[1h] offset 5m)
          unless on (job, instance) poolwatch:old_process:newly_scraped
        or
        increase(poolwatch_executor_nested_submits_total[5m])
    - record: poolwatch:executor_queue_growth:irate
      expr: |
        irate(poolwatch_executor_tasks_submitted_total[2m])
        - sum without (outcome) (irate(poolwatch_executor_tasks_finished_total[2m]))
        + (
          sum without (reason) (irate(poolwatch_executor_tasks_rejected_total{reason="full"}[2m]))
          or 0 * poolwatch_executor_tasks_submitted_total
        )
    - record: poolwatch:executor_time_to_full:seconds
      expr: |
        (poolwatch_executor_queue_capacity - (poolwatch_executor_queue_size > 0))
        / (poolwatch:executor_queue_growth:irate > 0)
    - record: poolwatch:executor_time_to_drain:seconds
      expr: (poolwatch_executor_queue_size > 0) / -(poolwatch:executor_queue_growth:irate < 0)
    - record: poolwatch:executor_batch:present
      expr: |
        group without (kind, role, severity, subject, site) (
          label_replace(poolwatch_finding{kind="batch"}, "pool", "$1", "subject", "(.*)")
        )
    - record: poolwatch:event_loop_lag_seconds:p99
      expr: histogram_quantile(0.99, rate(poolwatch_event_loop_lag_seconds_bucket[2m])) >= 0
    - record: poolwatch:connection_pool_utilization:ratio2m
      expr: rate(poolwatch_connection_pool_busy_seconds_total[2m]) / (poolwatch_connection_pool_max > 0)
    - record: poolwatch:connection_pool_acquire_seconds:p95
      expr: histogram_quantile(0.95, rate(poolwatch_connection_pool_acquire_seconds_bucket[2m])) >= 0
    - record: poolwatch:connection_pool_acquire_seconds:p99
      expr: histogram_quantile(0.99, rate(poolwatch_connection_pool_acquire_seconds_bucket[2m])) >= 0
    - record: poolwatch:connection_pool_hold_seconds:p95
      expr: histogram_quantile(0.95, rate(poolwatch_connection_pool_hold_seconds_bucket[2m])) >= 0
    - record: poolwatch:connection_pool_hold_seconds:p99
      expr: histogram_quantile(0.99, rate(poolwatch_connection_pool_hold_seconds_bucket[2m])) >= 0
    - record: poolwatch:connection_pool_acquire_timeouts:increase5m
      expr: |
        poolwatch_connection_pool_acquire_timeouts_total
          unless last_over_time(poolwatch_connection_pool_acquire_timeouts_total[1h] offset 5m)
          unless on (job, instance) poolwatch:old_process:newly_scraped
        or
        increase(poolwatch_connection_pool_acquire_timeouts_total[5m])
    - record: poolwatch:connection_pool_wait:seconds
      expr: |
        poolwatch_connection_pool_oldest_waiter_seconds > poolwatch:connection_pool_acquire_seconds:p99
        or poolwatch:connection_pool_acquire_seconds:p99
        or poolwatch_connection_pool_oldest_waiter_seconds
    - record: poolwatch:db_connections:ratio
      expr: poolwatch_db_connections / (poolwatch_db_connections_max > 0)
    - record: poolwatch:guard_actions:increase5m
      expr: |
        poolwatch_guard_actions_total
          unless last_over_time(poolwatch_guard_actions_total[1h] offset 5m)
          unless on (job, instance) poolwatch:old_process:newly_scraped
        or
        increase(poolwatch_guard_actions_total[5m])
  - name: poolwatch-thresholds
    interval: 15s
    rules:
    - record: poolwatch:operation:present
      expr: group by (job, operation) (poolwatch_operation_in_progress)
    - record: poolwatch:threshold:default
      labels:
        threshold: operation_p99_seconds
      expr: 5 * poolwatch:operation:present
    - record: poolwatch:threshold:default
      labels:
        threshold: operation_error_ratio
      expr: 0.3 * poolwatch:operation:present
    - record: poolwatch:threshold:default
      labels:
        threshold: operation_slow_error_ratio
      expr: 0.05 * poolwatch:operation:present
    - record: poolwatch:threshold:default
      labels:
        threshold: operation_min_runs
      expr: 20 * poolwatch:operation:present
    - record: poolwatch:threshold:default
      labels:
        threshold: operation_repeats
      expr: 100 * poolwatch:operation:present
    - record: poolwatch:threshold:default
      labels:
        threshold: operation_stuck_seconds
      expr: 600 * poolwatch:operation:present
    - record: poolwatch:executor:present
      expr: group by (job, pool) ({__name__=~"poolwatch_executor_.+", le=""})
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_queue_wait_seconds
      expr: 5 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_backlog_seconds
      expr: 10 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_request_wait_seconds
      expr: 10 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_queue_fullness_ratio
      expr: 0.8 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_rejections
      expr: 0 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_stalled_seconds
      expr: 60 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_stalled_factor
      expr: 3 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_stuck_seconds
      expr: 600 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_error_ratio
      expr: 0.3 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_slow_error_ratio
      expr: 0.05 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_min_tasks
      expr: 20 * poolwatch:executor:present
    - record: poolwatch:threshold:default
      labels:
        threshold: executor_nested_submits
      expr: 0 * poolwatch:executor:present
    - record: poolwatch:listener:present
      expr: group by (job, listener) (poolwatch_listener_oldest_queued_seconds)
    - record: poolwatch:threshold:default
      labels:
        threshold: listener_wait_seconds
      expr: 10 * poolwatch:listener:present
    - record: poolwatch:broker:present
      expr: group by (job, queue) ({__name__=~"poolwatch_broker_.+"})
    - record: poolwatch:threshold:default
      labels:
        threshold: broker_wait_seconds
      expr: 60 * poolwatch:broker:present
    - record: poolwatch:event_loop:present
      expr: group by (job, loop) ({__name__=~"poolwatch_event_loop_.+", le=""})
    - record: poolwatch:threshold:default
      labels:
        threshold: event_loop_lag_seconds
      expr: 1 * poolwatch:event_loop:present
    - record: poolwatch:connection_pool:present
      expr: group by (job, pool) ({__name__=~"poolwatch_connection_pool_.+", le=""})
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_use_warning_ratio
      expr: 0.6 * poolwatch:connection_pool:present
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_use_critical_ratio
      expr: 0.8 * poolwatch:connection_pool:present
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_acquire_warning_seconds
      expr: 1 * poolwatch:connection_pool:present
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_acquire_critical_seconds
      expr: 3 * poolwatch:connection_pool:present
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_acquire_timeouts
      expr: 0 * poolwatch:connection_pool:present
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_leak_seconds
      expr: 600 * poolwatch:connection_pool:present
    - record: poolwatch:threshold:default
      labels:
        threshold: connection_discards
      expr: 100 * poolwatch:connection_pool:present
    - record: poolwatch:db:present
      expr: group by (job, target) ({__name__=~"poolwatch_db_.+"})
    - record: poolwatch:threshold:default
      labels:
        threshold: db_lock_waiters
      expr: 5 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_lock_wait_seconds
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_row_lock_waiters
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_row_lock_wait_seconds
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_lock_long_wait_seconds
      expr: 60 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_hot_row_waiters
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_hot_row_warning_seconds
      expr: 1 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_hot_row_critical_seconds
      expr: 3 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_lock_errors_warning_per_minute
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_lock_errors_critical_per_minute
      expr: 60 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_replication_warning_seconds
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_replication_critical_seconds
      expr: 60 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_idle_transaction_seconds
      expr: 300 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_ddl_seconds
      expr: 600 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_connections_ratio
      expr: 0.85 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_slow_queries
      expr: 10 * poolwatch:db:present
    - record: poolwatch:threshold:default
      labels:
        threshold: db_core_table_slow_queries
      expr: 0 * poolwatch:db:present
    - record: poolwatch:task_table:present
      expr: group by (job, table) (poolwatch_db_task_table_oldest_seconds)
    - record: poolwatch:threshold:default
      labels:
        threshold: task_working_seconds
      expr: 600 * poolwatch:task_table:present
    - record: poolwatch:threshold:default
      labels:
        threshold: task_pending_seconds
      expr: 600 * poolwatch:task_table:present
    - record: poolwatch:process:present
      expr: group by (job) (poolwatch_process_staleness_seconds)
    - record: poolwatch:threshold:default
      labels:
        threshold: process_stale_seconds
      expr: 60 * poolwatch:process:present
    - record: poolwatch:threshold:chosen
      expr: max by (threshold, job, operation, pool, listener, queue, loop, target, table) (poolwatch:threshold:override)
    - record: poolwatch:threshold
      expr: |
        0 * poolwatch:threshold:default + poolwatch:threshold:chosen
        or 0 * poolwatch:threshold:default + ignoring (job) group_left () poolwatch:threshold:chosen{job=""}
        or 0 * poolwatch:threshold:default + on (threshold, job) group_left () poolwatch:threshold:chosen{operation="", pool="", listener="", queue="", loop="", target="", table=""}
        or 0 * poolwatch:threshold:default + on (threshold) group_left () poolwatch:threshold:chosen{job="", operation="", pool="", listener="", queue="", loop="", target="", table=""}
        or poolwatch:threshold:default
