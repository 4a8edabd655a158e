# One alert for each server and kind of lock. Tables and sessions change during an incident, and as labels they would
# restart "for" each time, so the text looks them up instead. $here selects the server by all of the alert's labels.
# "unless <=" also fires where the age is absent, as it is when reading it would stall the server.
title: Locks
groups:
  # Evaluated often, so that the alert is out within a minute of the onset.
  - name: poolwatch-locks
    interval: 5s
    rules:
      # Those who take turns at a hot row wait for no one session.
      - record: poolwatch:db_lock_waiters:stuck
        expr: |
          poolwatch_db_lock_waiters{kind="row"}
            - ignoring (kind) group_left () sum without (schema, table) (poolwatch_db_hot_row_waiters)
          or poolwatch_db_lock_waiters

      # The connections or server workers that are taken, where clients queue for them.
      - record: poolwatch:starved_pool:taken
        expr: |
          poolwatch_connection_pool_in_use > 0
            and poolwatch_connection_pool_oldest_waiter_seconds > $connection_acquire_critical_seconds
          or poolwatch_executor_workers_busy{pool=~"@servers"} > 0
            and poolwatch_executor_oldest_queued_seconds{pool=~"@servers"} > $executor_request_wait_seconds

      # A few waiters are a pile-up if they could be half of such a pool, tied to them by "database" or by its exporter.
      - record: poolwatch:db_lock_waiters:starving
        expr: |
          poolwatch:db_lock_waiters:stuck >= on (cluster, database) group_left ()
            min by (cluster, database) (poolwatch:starved_pool:taken{database!=""}) / 2
          or poolwatch:db_lock_waiters:stuck >= on (cluster, job, instance) group_left ()
            min by (cluster, job, instance) (poolwatch:starved_pool:taken) / 2

      - alert: MetadataLockPileUp
        when: >-
          At least $db_lock_waiters sessions wait for a metadata lock, or [fewer starve a pool](#a-few-waiters), the
          oldest for over $db_lock_wait_seconds
        expr: |
          (
            poolwatch:db_lock_waiters:stuck{kind="metadata"} >= $db_lock_waiters
            or poolwatch:db_lock_waiters:starving{kind="metadata"}
          )
          unless poolwatch_db_lock_oldest_wait_seconds <= $db_lock_wait_seconds
        for: 15s
        severity: critical
        summary: &pile-up-summary |-
          @here
          {{- $tables := printf "poolwatch_db_table_lock_waiters{%skind=%q,table!=''}" $here $labels.kind }}
          {{- if and (eq $labels.kind "metadata") (not (query $tables)) }}
            {{- $tables = printf "poolwatch_db_waiting_ddl_session_id{%stable!=''}" $here }}
          {{- end }}
          {{- printf "%.0f" $value }} sessions of {{ $labels.target }} wait for a {{ $labels.kind }} lock
          {{- range $rank, $one := query (printf "sort_desc(topk(3, %s))" $tables) }}
            {{- if $rank }}, {{ else }} on {{ end }}{{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}
          {{- end }}.
        description: &pile-up |-
          @here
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

          @remedies

      - alert: ServerLockPileUp
        when: >-
          The same for a global, flush or table lock: $db_lock_waiters, $db_lock_wait_seconds
        expr: |
          (
            poolwatch:db_lock_waiters:stuck{kind=~"global|flush|table"} >= $db_lock_waiters
            or poolwatch:db_lock_waiters:starving{kind=~"global|flush|table"}
          )
          unless poolwatch_db_lock_oldest_wait_seconds <= $db_lock_wait_seconds
        for: 15s
        severity: critical
        summary: *pile-up-summary
        description: *pile-up

      - alert: RowLockPileUp
        when: >-
          The same for row locks, hot rows aside: $db_row_lock_waiters, $db_row_lock_wait_seconds
        expr: |
          (
            poolwatch:db_lock_waiters:stuck{kind="row"} >= $db_row_lock_waiters
            or poolwatch:db_lock_waiters:starving{kind="row"}
          )
          unless poolwatch_db_lock_oldest_wait_seconds <= $db_row_lock_wait_seconds
        for: 1m
        severity: critical
        summary: *pile-up-summary
        description: *pile-up

      # Symptoms outlast a lock by their windows. This keeps them muted, so that ending an incident pages nobody.
      - alert: LockPileUpRecent
        when: One of those three, or a critical `HotRow`, fired within 3 minutes. It only mutes their symptoms
        expr: |
          max without (alertname, alertstate, severity, kind) (
            max_over_time(
              ALERTS{alertname=~"(Metadata|Server|Row)LockPileUp|HotRow", severity="critical", alertstate="firing"}[3m]
            )
          )
        severity: info
        summary: Database {{ $labels.target }} has had a lock pile-up within the last three minutes.
        description: This alert exists to mute the pile-up's symptoms while they fade.

  - name: poolwatch-contention
    interval: 15s
    rules:
      - alert: LockWaitLong
        when: Any session has waited for a lock, other than a named one, for over $db_lock_long_wait_seconds
        expr: |
          poolwatch:db_lock_waiters:stuck{kind=~"metadata|global|flush|table|row"} > 0
          and poolwatch_db_lock_oldest_wait_seconds > $db_lock_long_wait_seconds
        for: 30s
        severity: warning
        summary: "Sessions of {{ $labels.target }} in a long wait for a {{ $labels.kind }} lock: @count."
        description: *pile-up

      # One scrape in several can miss the hand-over that shows a row to be hot.
      - alert: HotRow
        when: >-
          At least $db_hot_row_waiters sessions take turns at one row, and wait for over $db_hot_row_warning_seconds
        expr: |
          max without (schema, table) (
            max_over_time(poolwatch_db_hot_row_wait_seconds[30s:15s]) > $db_hot_row_warning_seconds
            and max_over_time(poolwatch_db_hot_row_waiters[30s:15s]) >= $db_hot_row_waiters
          )
        for: 2m
        severity: warning
        summary: &hot-summary Database {{ $labels.target }} has a hot row, for which sessions wait up to @duration.
        description: &hot |-
          @here
          {{- range query (printf "topk(1, poolwatch_db_hot_row_waiters{%s})" $here) }}
            {{- printf "%.0f" .Value }} sessions take turns at a row
            {{- if .Labels.table }} of {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}.{{ " " }}
            {{- $row := printf "%sschema=%q,table=%q" $here .Labels.schema .Labels.table }}
            {{- range query (printf "poolwatch_db_hot_row_turnover{%s}" $row) -}}
              It changes hands {{ printf "%.1f" .Value }} times a second.{{ " " }}
            {{- end }}
          {{- end -}}
          No one session is to blame, and ending one will not help. Throttle what writes the row.

      - alert: HotRow
        when: At least $db_hot_row_waiters do so, and wait for over $db_hot_row_critical_seconds
        expr: |
          max without (schema, table) (
            max_over_time(poolwatch_db_hot_row_wait_seconds[30s:15s]) > $db_hot_row_critical_seconds
            and max_over_time(poolwatch_db_hot_row_waiters[30s:15s]) >= $db_hot_row_waiters
          )
        for: 1m
        severity: critical
        summary: *hot-summary
        description: *hot

      # A storm goes on. One burst would otherwise last as long as the rate's window.
      - record: poolwatch:db_deadlocks:per_minute
        expr: 60 * rate(poolwatch_db_deadlocks_total[2m]) unless increase(poolwatch_db_deadlocks_total[45s]) == 0
      - record: poolwatch:db_lock_wait_timeouts:per_minute
        expr: |
          60 * rate(poolwatch_db_lock_wait_timeouts_total[2m])
          unless increase(poolwatch_db_lock_wait_timeouts_total[45s]) == 0

      - alert: DeadlockStorm
        when: Deadlocks a minute reach $db_lock_errors_warning_per_minute
        expr: poolwatch:db_deadlocks:per_minute >= $db_lock_errors_warning_per_minute
        for: 2m
        severity: warning
        summary: &deadlocks-summary Database {{ $labels.target }} breaks @count deadlocks a minute.
        description: &deadlocks Each rolls a transaction back. Run fewer of them at once, and have retries back off.

      - alert: DeadlockStorm
        when: Deadlocks a minute reach $db_lock_errors_critical_per_minute
        expr: poolwatch:db_deadlocks:per_minute >= $db_lock_errors_critical_per_minute
        for: 1m
        severity: critical
        summary: *deadlocks-summary
        description: *deadlocks

      - alert: LockTimeoutStorm
        when: Lock-wait timeouts a minute reach $db_lock_errors_warning_per_minute. PostgreSQL does not count them
        expr: poolwatch:db_lock_wait_timeouts:per_minute >= $db_lock_errors_warning_per_minute
        for: 2m
        severity: warning
        summary: &timeouts-summary On {{ $labels.target }}, @count statements a minute give up waiting for a lock.
        description: &timeouts >-
          Each fails, and leaves the queue too short to look like a pile-up. `poolwatch blockers` names the holder.

      - alert: LockTimeoutStorm
        when: Lock-wait timeouts a minute reach $db_lock_errors_critical_per_minute
        expr: poolwatch:db_lock_wait_timeouts:per_minute >= $db_lock_errors_critical_per_minute
        for: 1m
        severity: critical
        summary: *timeouts-summary
        description: *timeouts

      - alert: ReplicationBlocked
        when: A replica's applier has waited for a session or a lock for over $db_replication_warning_seconds
        expr: poolwatch_db_replication_blocked_seconds > $db_replication_warning_seconds
        for: 30s
        severity: warning
        summary: &replication-summary Replication on {{ $labels.target }} is held up, so reads there are stale.
        description: &replication |-
          @here
          {{- "" }}Its present wait has lasted {{ $value | humanizeDuration }}
          {{- with query (printf "poolwatch_db_replication_blocker_session_id{%s}" $here) }}
            {{- $root := first . }}, behind{{ " " }}
            {{- if eq $root.Labels.state "prepared" }}a prepared transaction
            {{- else }}session {{ printf "%.0f" $root.Value }} ({{ with $root.Labels.user }}user {{ . }}, {{ end }}
              {{- $root.Labels.state | reReplaceAll "_" " " }})
            {{- end }}.
            {{- $kind := printf "%skind=%q" $here $root.Labels.kind }}
            @remedies
          {{- else }}. `poolwatch blockers` lists the suspects.
          {{- end }}

      # MySQL's applier gives up a row wait every 50 s and starts again, so that its age never gets far.
      - alert: ReplicationBlocked
        when: >-
          It has waited for over $db_replication_critical_seconds, or in repeated waits of over
          $db_replication_warning_seconds for 2 minutes
        expr: |
          poolwatch_db_replication_blocked_seconds > $db_replication_critical_seconds
          or poolwatch_db_replication_blocked_seconds
            and poolwatch_db_replication_blocked_seconds offset 2m > 0
            and min_over_time(poolwatch_db_replication_blocked_seconds[2m]) > 0
            and max_over_time(poolwatch_db_replication_blocked_seconds[2m]) > $db_replication_warning_seconds
        severity: critical
        summary: *replication-summary
        description: *replication
