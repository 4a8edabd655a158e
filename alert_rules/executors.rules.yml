# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
- name: poolwatch-deadlocks
  interval: 5s
  rules:
  - alert: ExecutorDeadlocked
    expr: poolwatch_executor_deadlocked == 1
    for: 15s
    labels:
      severity: critical
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is deadlocked.
      description: |-
        Every worker waits for a task that is queued behind it. This will not recover by itself: restart the process. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executordeadlocked'
- name: poolwatch-executors
  interval: 15s
  rules:
  - alert: ExecutorStalled
    expr: |
      poolwatch_executor_stalled_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="executor_stalled_seconds"}
      unless poolwatch_executor_stalled_seconds / histogram_quantile(0.9, poolwatch_executor_run_seconds_bucket)
        <= on (job, pool) group_left () poolwatch:threshold{threshold="executor_stalled_factor"}
      unless (poolwatch:executor_batch:present and poolwatch_executor_stalled_seconds <= on (job, pool) group_left () poolwatch:threshold{threshold="executor_stuck_seconds"})
    for: 30s
    labels:
      severity: critical
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has work queued,
        and has ended no task for {{ $value | humanizeDuration }}.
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
        {{- $busy := printf "poolwatch_executor_workers_busy{%s}" $here }}
        {{- $parents := printf "poolwatch_executor_workers_with_queued_children{%s} > 0" $here }}
        {{- if query (printf "%s >= %s" $parents $busy) -}}
          Every busy worker has children queued in its own pool, which is likely a deadlock on a latch.{{ " " }}
        {{- else }}{{ range query $parents -}}
          Busy workers with children queued in their own pool: {{ printf "%.0f" .Value }}.{{ " " }}
        {{- end }}{{ end }}
        {{- range query (printf "poolwatch_executor_workers_waiting_for_connection{%s} > 0" $here) -}}
          Workers waiting for connection pool {{ .Labels.connection_pool }}: {{ printf "%.0f" .Value }}.{{ " " }}
        {{- end -}}
        /debug/threads shows the line that the workers are on.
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorstalled'
  - alert: ExecutorTaskStuck
    expr: poolwatch_executor_oldest_running_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="executor_stuck_seconds"}
    labels:
      severity: warning
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has run one
        task for {{ $value | humanizeDuration }}.
      description: |-
        A call with no timeout can take a worker for good. /debug/threads shows the line that it is on. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executortaskstuck'
  - alert: ExecutorNestedSubmit
    expr: max_over_time(poolwatch:executor_nested_submits:increase5m[1h]) > on (job, pool) group_left () poolwatch:threshold{threshold="executor_nested_submits"}
    labels:
      severity: info
    annotations:
      summary: 'Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has tasks that
        submit to their own pool: about {{ $value | printf "%.0f" }} times in five minutes.'
      description: If the parents wait for those tasks, the pool deadlocks for good once every worker holds a parent.
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executornestedsubmit'
  - alert: ExecutorBacklogGrowing
    expr: |
      poolwatch_executor_oldest_queued_seconds > on (job, pool) group_left () poolwatch:threshold{threshold="executor_backlog_seconds"}
      and (
        poolwatch:executor_submitted:rate2m > poolwatch:executor_completed:rate2m
        or sum without (reason) (irate(poolwatch_executor_tasks_rejected_total{reason="full"}[2m])) > 0
      )
      unless max_over_time(poolwatch:executor_queue_growth:irate[40s]) < 0
      unless poolwatch:executor_batch:present
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} is falling behind,
        and its oldest queued task is {{ $value | humanizeDuration }} old.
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
        {{- range query (printf "poolwatch:executor_submitted:rate2m{%s}" $here) -}}
          It accepts {{ printf "%.1f" .Value }} tasks a second.{{ " " }}
        {{- end }}
        {{- range query (printf "poolwatch:executor_completed:rate2m{%s}" $here) -}}
          It completes {{ printf "%.1f" .Value }}.{{ " " }}
        {{- end }}
        {{- range query (printf "poolwatch:executor_time_to_full:seconds{%s} > 0" $here) -}}
          Its queue will be full in {{ .Value | humanizeDuration }}.{{ " " }}
        {{- end -}}
        A longer run time means that tasks got slower; otherwise there is more traffic.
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorbackloggrowing'
  - alert: ExecutorQueueWaitHigh
    expr: |
      poolwatch:executor_queue_wait_seconds:p99 > on (job, pool) group_left () poolwatch:threshold{threshold="executor_queue_wait_seconds"}
      unless max_over_time(poolwatch:executor_batch:present[3m])
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has a p99 queue
        wait of {{ $value | humanizeDuration }}.
      description: |-
        Tasks spend this long waiting for a worker, on top of their run time. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorqueuewaithigh'
  - alert: ExecutorQueueNearlyFull
    expr: |
      (
        poolwatch_executor_queue_fullness_ratio
        or poolwatch_executor_queue_size / (poolwatch_executor_queue_capacity > 0)
      ) > on (job, pool) group_left () poolwatch:threshold{threshold="executor_queue_fullness_ratio"}
    for: 30s
    labels:
      severity: warning
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has its queue
        {{ $value | humanizePercentage }} full.
      description: |-
        Once it is full, new tasks are refused or their callers block. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorqueuenearlyfull'
  - alert: ExecutorRejecting
    expr: poolwatch:executor_rejected:increase5m{reason="full"} > on (job, pool) group_left () poolwatch:threshold{threshold="executor_rejections"}
    labels:
      severity: warning
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} refused about
        {{ $value | printf "%.0f" }} tasks in five minutes.
      description: |-
        Its queue was full. That work is lost unless the callers try again. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorrejecting'
  - alert: ExecutorFailing
    expr: |
      poolwatch:executor_errors:ratio2m{pool!~"anyio|asgiref|asgiref-shared|asyncio"} > on (job, pool) group_left () poolwatch:threshold{threshold="executor_error_ratio"}
      and poolwatch:executor_results:increase2m >= on (job, pool) group_left () poolwatch:threshold{threshold="executor_min_tasks"}
      unless (
        poolwatch:executor_errors:ratio2m{pool=~"gunicorn|uwsgi|waitress|granian|celery"}
        and on (job, instance) poolwatch_operation_in_progress
      )
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} fails in {{
        $value | humanizePercentage }} of its tasks.
      description: |-
        Errors and timeouts both count. A task's exception is logged nowhere unless someone reads its future. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorfailing'
  - alert: ExecutorSlowAndFailing
    expr: |
      poolwatch:executor_queue_wait_seconds:p99 > on (job, pool) group_left () poolwatch:threshold{threshold="executor_queue_wait_seconds"}
      and poolwatch:executor_errors:ratio2m > on (job, pool) group_left () poolwatch:threshold{threshold="executor_slow_error_ratio"}
      and poolwatch:executor_results:increase2m >= on (job, pool) group_left () poolwatch:threshold{threshold="executor_min_tasks"}
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Executor {{ $labels.pool }} of {{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }} has a p99 queue
        wait of {{ $value | humanizeDuration }}, and its tasks are failing.
      description: |-
        Tasks are probably missing their deadlines in the queue, and retries will deepen it. {{- $here := "" }}{{ $process := "" }}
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
      runbook_url: '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}#executorslowandfailing'
