# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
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
      summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is {{
        $value | humanizePercentage }} in use.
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
      summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is {{
        $value | humanizePercentage }} in use.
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
      summary: Connection pool {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has had
        a connection checked out for {{ $value | humanizeDuration }}.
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
