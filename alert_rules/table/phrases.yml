# What each @name in an entry stands for.

# The executors that are a web server's workers.
servers: gunicorn|uwsgi|waitress|granian

# The labels that tell one instance of a service from another. With any other such label, each is judged alone.
pod: instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash

instance: "{{ $labels.job }}{{ with $labels.instance }} ({{ . }}){{ end }}"
count: '{{ $value | printf "%.0f" }}'
duration: "{{ $value | humanizeDuration }}"
share: "{{ $value | humanizePercentage }}"

# Sets $here to matchers for the alert's own labels, so that a look-up never finds a namesake in another cluster, and
# $process to those that are not its subject's. Some evaluators add labels of their own, which no series has.
# Prometheus 3 allows names that need quotes.
here: |-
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

# A line for what the status page finds of the alert's subject or, where that is only an effect, for the causes.
cause: |-
  @here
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

# The remedies for the lock that $kind selects. The exporter has chosen and ordered them.
remedies: |-
  {{- $remedies := query (printf "poolwatch_db_remedy_session_id{%s}" $kind) }}
  {{- range $remedies | sortByLabel "rank" | sortByLabel "pile_up" }}
    {{- if eq .Labels.rank "1" }}
      {{- "\n" }}Choose one{{ with .Labels.table }} for {{ . }}{{ end }}, the cheapest first:
    {{- end }}
    {{- $statement := reReplaceAll "<id>" (printf "%.0f" .Value) .Labels.statement }}
    {{- "\n" }}- {{ with $statement }}`{{ . }}` {{ end }}{{ .Labels.effect }}
  {{- end }}

# Where to look, for an alert of a whole service. It follows @cause, and needs its $here.
worst: |-
  {{- if not $labels.instance }}
    {{- $failing := printf "topk(1, poolwatch:operation_instance_errors:ratio2m{%s})" $here }}
    {{- range or (query $failing) (query (printf "topk(1, poolwatch:operation_slow_instance:seconds{%s})" $here)) }}
      {{- "\n" }}It is worst on {{ .Labels.instance }}.
    {{- end }}
  {{- end }}
