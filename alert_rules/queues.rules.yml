# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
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
