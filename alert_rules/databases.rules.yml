# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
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
      summary: Database {{ $labels.target }} has an idle transaction that has been open for {{ $value | humanizeDuration }}.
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
      summary: 'Core table {{ $labels.schema }}.{{ $labels.table }} of {{ $labels.target }} has slow queries running: {{ $value
        | printf "%.0f" }}.'
      description: Any DDL on the table would now queue behind them, and stop all of its traffic.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#coretableslowqueries'
  - alert: TaskTableStuck
    expr: poolwatch_db_task_table_oldest_seconds{phase="working"} > on (job, table) group_left () poolwatch:threshold{threshold="task_working_seconds"}
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Task table {{ $labels.table }} of {{ $labels.target }} has a row in {{ $labels.status }} for {{ $value | humanizeDuration
        }}.
      description: The worker that claimed it has hung or died, and nothing will pick it up again.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#tasktablestuck'
  - alert: TaskTableBacklog
    expr: poolwatch_db_task_table_oldest_seconds{phase="pending"} > on (job, table) group_left () poolwatch:threshold{threshold="task_pending_seconds"}
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Task table {{ $labels.table }} of {{ $labels.target }} has a row in {{ $labels.status }} for {{ $value | humanizeDuration
        }}.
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
