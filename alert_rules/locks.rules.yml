# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
- name: poolwatch-locks
  interval: 5s
  rules:
  - alert: MetadataLockPileUp
    expr: |
      poolwatch_db_lock_waiters{kind="metadata"} >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_waiters"}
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

        {{- /* The exporter has chosen and ordered the remedies. */}}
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
      poolwatch_db_lock_waiters{kind=~"global|flush|table"} >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_waiters"}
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

        {{- /* The exporter has chosen and ordered the remedies. */}}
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
      poolwatch_db_lock_waiters{kind="row"} >= on (job, target) group_left () poolwatch:threshold{threshold="db_row_lock_waiters"}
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

        {{- /* The exporter has chosen and ordered the remedies. */}}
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
        max_over_time(ALERTS{alertname="MetadataLockPileUp", alertstate="firing"}[3m])
        or max_over_time(ALERTS{alertname="ServerLockPileUp", alertstate="firing"}[3m])
        or max_over_time(ALERTS{alertname="RowLockPileUp", alertstate="firing"}[3m])
      )
    labels:
      severity: info
    annotations:
      summary: Database {{ $labels.target }} has had a lock pile-up within the last three minutes.
      description: This alert exists to mute the pile-up's symptoms while they fade.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#lockpileuprecent'
