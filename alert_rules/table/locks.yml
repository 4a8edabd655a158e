# One alert for each server and kind of lock. Tables and sessions change during an incident, and as labels they would
# restart "for" each time, so the text looks them up instead. $here selects the server by all of the alert's labels.
# "unless <=" also fires where the age is absent, as it is when reading it would stall the server.
title: Locks
groups:
  # Evaluated often, so that the alert is out within a minute of the onset.
  - name: poolwatch-locks
    interval: 5s
    rules:
      - alert: MetadataLockPileUp
        when: At least $db_lock_waiters sessions wait for a metadata lock, the oldest for over $db_lock_wait_seconds
        expr: |
          poolwatch_db_lock_waiters{kind="metadata"} >= $db_lock_waiters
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

          {{- /* The exporter has chosen and ordered the remedies. */}}
          {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
          {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
            {{- if eq .Labels.rank "1" }}
              {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
            {{- end }}
            {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
            {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
          {{- end }}

      - alert: ServerLockPileUp
        when: >-
          The same for a global, flush or table lock: $db_lock_waiters, $db_lock_wait_seconds
        expr: |
          poolwatch_db_lock_waiters{kind=~"global|flush|table"} >= $db_lock_waiters
          unless poolwatch_db_lock_oldest_wait_seconds <= $db_lock_wait_seconds
        for: 15s
        severity: critical
        summary: *pile-up-summary
        description: *pile-up

      - alert: RowLockPileUp
        when: >-
          The same for row locks: $db_row_lock_waiters, $db_row_lock_wait_seconds
        expr: |
          poolwatch_db_lock_waiters{kind="row"} >= $db_row_lock_waiters
          unless poolwatch_db_lock_oldest_wait_seconds <= $db_row_lock_wait_seconds
        for: 1m
        severity: critical
        summary: *pile-up-summary
        description: *pile-up

      # Symptoms outlast a lock by their windows. This keeps them muted, so that ending an incident pages nobody.
      - alert: LockPileUpRecent
        when: One of those three fired within 3 minutes. It only mutes their symptoms
        expr: |
          max without (alertname, alertstate, severity, kind) (
            max_over_time(ALERTS{alertname="MetadataLockPileUp", alertstate="firing"}[3m])
            or max_over_time(ALERTS{alertname="ServerLockPileUp", alertstate="firing"}[3m])
            or max_over_time(ALERTS{alertname="RowLockPileUp", alertstate="firing"}[3m])
          )
        severity: info
        summary: Database {{ $labels.target }} has had a lock pile-up within the last three minutes.
        description: This alert exists to mute the pile-up's symptoms while they fade.
