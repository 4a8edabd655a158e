# One alert for each server and kind of lock. Tables and sessions change during an incident, and as labels they would
# restart "for" each time, so the text looks them up instead. $here selects the server by all of the alert's labels.
# "unless <=" also fires where the age is absent, as it is when reading it would stall the server.
groups:
  # Evaluated often, so that the alert is out within a minute of the onset.
  - name: poolwatch-locks
    interval: 5s
    rules:
      - alert: MetadataLockPileUp
        expr: |
          poolwatch_db_lock_waiters{kind="metadata"}
            >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_waiters"}
          unless poolwatch_db_lock_oldest_wait_seconds
            <= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_wait_seconds"}
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: &pile-up-summary |-
            {{- $here := "" }}
            {{- range $name, $text := $labels }}
              {{- if not (match "^(__name__|kind)$" $name) }}{{ $here = printf "%s%s=%q," $here $name $text }}{{ end }}
            {{- end }}
            {{- $tables := printf "poolwatch_db_table_lock_waiters{%skind=%q,table!=''}" $here $labels.kind }}
            {{- if and (eq $labels.kind "metadata") (not (query $tables)) }}
              {{- $tables = printf "poolwatch_db_waiting_ddl_session_id{%stable!=''}" $here }}
            {{- end }}
            {{- printf "%.0f" $value }} sessions of {{ $labels.target }} wait for a {{ $labels.kind }} lock
            {{- range $rank, $one := query (printf "sort_desc(topk(3, %s))" $tables) }}
              {{- if $rank }}, {{ else }} on {{ end }}{{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}
            {{- end }}.
          description: &pile-up |-
            {{- $here := "" }}
            {{- range $name, $text := $labels }}
              {{- if not (match "^(__name__|kind)$" $name) }}{{ $here = printf "%s%s=%q," $here $name $text }}{{ end }}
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
                {{- .Labels.state | reReplaceAll "_" " " | reReplaceAll "unknown" "state unknown" }}){{ end }}
              {{- "" }}, with a {{ .Labels.kind }} lock
              {{- if .Labels.table }} on {{ with .Labels.schema }}{{ . }}.{{ end }}{{ .Labels.table }}{{ end }}
            {{- end }}

            {{- /* The remedies, in the engine's own words. What loses nothing comes first. */}}
            {{- range $info := query (printf "poolwatch_db_info{%s}" $here) }}
              {{- $say := $info.Labels }}
              {{- $running := printf "poolwatch_db_blocking_ddl_session_id{%s}" $here }}
              {{- if eq $labels.kind "metadata" }}
                {{- $ddl := printf "poolwatch_db_waiting_ddl_session_id{%s} unless %s" $here $running }}
                {{- $tables := printf "poolwatch_db_table_lock_waiters{%s}" $kind }}
                {{- if query $tables }}
                  {{- $ddl = printf "(%s) and ignoring (kind) topk(3, %s)" $ddl $tables }}
                {{- end }}
                {{- range query (printf "bottomk(3, %s)" $ddl) | sortByLabel "table" }}
                  {{- "\n" }}`{{ reReplaceAll "<id>" (printf "%.0f" .Value) $say.cancel_statement }}` cancels
                  {{- " " }}the waiting DDL{{ with .Labels.table }} on {{ . }}{{ end }}
                  {{- " " }}that the rest queue behind; the root keeps its work.
                {{- end }}
              {{- end }}
              {{- $seen := " " }}
              {{- range $roots }}
                {{- $id := printf "%.0f" .Value }}
                {{- if match (printf " %s " $id) $seen }}
                {{- else if eq .Labels.state "prepared" }}
                  {{- "\n" }}`{{ $say.list_prepared_statement }}` lists prepared transactions. `
                  {{- $say.roll_back_prepared_statement }}` rolls one back: ask its transaction manager first.
                {{- else if eq .Labels.user "system user" }}
                  {{- "\n" }}Session {{ $id }} is replication's or the server's own: do not end it.
                {{- else if query (printf "%s == %s" $running $id) }}
                  {{- "\n" }}`{{ reReplaceAll "<id>" $id $say.cancel_statement }}` cancels the running DDL
                  {{- " " }}that holds the lock, and loses only its progress.
                {{- else }}
                  {{- if eq .Labels.state "active" }}
                    {{- "\n" }}`{{ reReplaceAll "<id>" $id $say.cancel_statement }}` cancels the root's statement.
                  {{- end }}
                  {{- "\n" }}`{{ reReplaceAll "<id>" $id $say.terminate_statement }}` ends the root session,
                  {{- " " }}which rolls back its transaction.
                {{- end }}
                {{- $seen = printf "%s%s " $seen $id }}
              {{- end }}
            {{- end }}
          runbook_url: >-
            {{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end -}}
            #metadatalockpileup

      - alert: ServerLockPileUp
        expr: |
          poolwatch_db_lock_waiters{kind=~"global|flush|table"}
            >= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_waiters"}
          unless poolwatch_db_lock_oldest_wait_seconds
            <= on (job, target) group_left () poolwatch:threshold{threshold="db_lock_wait_seconds"}
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: *pile-up-summary
          description: *pile-up
          runbook_url: >-
            {{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end -}}
            #serverlockpileup

      - alert: RowLockPileUp
        expr: |
          poolwatch_db_lock_waiters{kind="row"}
            >= on (job, target) group_left () poolwatch:threshold{threshold="db_row_lock_waiters"}
          unless poolwatch_db_lock_oldest_wait_seconds
            <= on (job, target) group_left () poolwatch:threshold{threshold="db_row_lock_wait_seconds"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: *pile-up-summary
          description: *pile-up
          runbook_url: >-
            {{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end -}}
            #rowlockpileup

      # Symptoms outlast a lock by their windows. This keeps them muted, so that ending an incident pages nobody.
      - alert: LockPileUpRecent
        expr: |
          max without (alertname, alertstate, severity, kind) (
            max_over_time(ALERTS{alertname="MetadataLockPileUp", alertstate="firing"}[3m])
            or max_over_time(ALERTS{alertname="ServerLockPileUp", alertstate="firing"}[3m])
            or max_over_time(ALERTS{alertname="RowLockPileUp", alertstate="firing"}[3m])
          )
        labels: {severity: info}
        annotations:
          summary: Database {{ $labels.target }} has had a lock pile-up within the last three minutes.
          description: This alert exists to mute the pile-up's symptoms while they fade.
          runbook_url: >-
            {{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end -}}
            #lockpileuprecent
