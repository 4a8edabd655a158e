# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
- name: poolwatch-retry-loops
  interval: 5s
  rules:
  - alert: RetryLoop
    expr: poolwatch_operation_max_repeats >= on (job, operation) group_left () poolwatch:threshold{threshold="operation_repeats"}
    for: 15s
    labels:
      severity: critical
    annotations:
      summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} ran one
        key {{ $value | printf "%.0f" }} times in a minute.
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
      summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has runs
        that take {{ $value | humanizeDuration }}.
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
      summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has runs
        that take {{ $value | humanizeDuration }}, and is failing.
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
      summary: Operation {{ $labels.operation }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has a
        run that began {{ $value | humanizeDuration }} ago.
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
      summary: Event loop {{ $labels.loop }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} runs {{ $value
        | humanizeDuration }} late.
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
