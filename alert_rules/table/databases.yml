title: Databases
groups:
  - name: poolwatch-databases
    interval: 15s
    rules:
      - alert: DatabaseUnreachable
        when: The server does not answer
        expr: poolwatch_db_up == 0
        for: 1m
        severity: critical
        summary: Database {{ $labels.target }} does not answer poolwatch at {{ $labels.instance }}.
        description: |-
          @here
          {{- range query (printf "poolwatch_db_down_reason{%s} == 1" $here) -}}
            The reason is "{{ .Labels.reason }}".{{ " " }}
          {{- end -}}
          Until it answers, none of its other alerts can fire.

      - alert: DatabaseNearMaxConnections
        when: Connections over their limit exceed $db_connections_ratio
        expr: poolwatch:db_connections:ratio > $db_connections_ratio
        for: 1m
        severity: warning
        summary: Database {{ $labels.target }} has @share of its connections in use.
        description: At the limit it refuses new clients, and that may include whoever comes to repair it.

      - alert: DatabaseTurnedReadOnly
        when: A server that took writes within the hour is read-only
        expr: poolwatch_db_read_only == 1 and min_over_time(poolwatch_db_read_only[1h]) == 0
        for: 30s
        severity: warning
        summary: Database {{ $labels.target }} took writes within the last hour, and is now read-only.
        description: Writers that still connect to it fail. After a failover, point them at the new primary.

      - alert: DatabaseIdleTransaction
        when: An idle transaction is older than $db_idle_transaction_seconds
        expr: poolwatch_db_oldest_idle_transaction_seconds > $db_idle_transaction_seconds
        for: 1m
        severity: warning
        summary: Database {{ $labels.target }} has an idle transaction that has been open for @duration.
        description: >-
          It keeps its locks. The next DDL on a table that it touched will queue behind it, and so will every query
          after that.

      - alert: DatabaseLongDDL
        when: A DDL statement is older than $db_ddl_seconds
        expr: poolwatch_db_oldest_ddl_seconds > $db_ddl_seconds
        for: 1m
        severity: warning
        summary: Database {{ $labels.target }} has a DDL statement that began @duration ago.
        description: >-
          It may be working, or waiting for a lock. Even an online change needs an exclusive lock before it ends.

      - alert: DatabaseSlowQueries
        when: Slow queries, running or ended in 2 minutes, exceed $db_slow_queries
        expr: |
          (
            poolwatch_db_slow_queries_running + increase(poolwatch_db_slow_queries_total[2m])
            or poolwatch_db_slow_queries_running
            or increase(poolwatch_db_slow_queries_total[2m])
          ) > $db_slow_queries
        for: 3m
        severity: warning
        summary: >-
          Database {{ $labels.target }} has about @count slow queries, running or ended in the last two minutes.
        description: Each one holds a connection, and often a worker, for as long as it runs.

      - alert: CoreTableSlowQueries
        when: Slow queries running on a core table exceed $db_core_table_slow_queries
        expr: poolwatch_db_core_table_slow_queries_running > $db_core_table_slow_queries
        for: 1m
        severity: warning
        summary: >-
          Core table {{ $labels.schema }}.{{ $labels.table }} of {{ $labels.target }} has slow queries running: @count.
        description: Any DDL on the table would now queue behind them, and stop all of its traffic.

      - alert: TaskTableStuck
        when: A working row is older than $task_working_seconds
        expr: poolwatch_db_task_table_oldest_seconds{phase="working"} > $task_working_seconds
        for: 1m
        severity: warning
        summary: >-
          Task table {{ $labels.table }} of {{ $labels.target }} has a row in {{ $labels.status }} for @duration.
        description: The worker that claimed it has hung or died, and nothing will pick it up again.

      - alert: TaskTableBacklog
        when: A pending row is older than $task_pending_seconds
        expr: poolwatch_db_task_table_oldest_seconds{phase="pending"} > $task_pending_seconds
        for: 1m
        severity: warning
        summary: >-
          Task table {{ $labels.table }} of {{ $labels.target }} has a row in {{ $labels.status }} for @duration.
        description: Its workers are stopped, stuck or too few.

      - alert: GuardActed
        when: Guard counted an action in 5 minutes
        expr: poolwatch:guard_actions:increase5m > 0
        severity: warning
        summary: >-
          Guard on {{ $labels.target }} counted about @count actions in five minutes: {{ $labels.reason }},
          {{ $labels.outcome }}.
        description: Its log names each statement, and what cancelling it costs. A cancelled one has not been applied.

      - alert: GuardPowerless
        when: Guard cannot see statements, or with `--kill` cannot cancel them
        expr: poolwatch_guard_watching == 0 or poolwatch_guard_can_cancel == 0
        for: 5m
        severity: warning
        summary: Guard at {{ $labels.instance }} cannot see or cannot cancel statements on {{ $labels.target }}.
        description: It would not stop a runaway DDL. Its log says what it lacks.
