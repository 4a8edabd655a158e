# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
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
      summary: 'Sessions of {{ $labels.target }} in a long wait for a {{ $labels.kind }} lock: {{ $value | printf "%.0f" }}.'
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
