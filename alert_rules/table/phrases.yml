# What each @name in an entry stands for.

# The executors that are a web server's workers.
servers: gunicorn|uwsgi|waitress|granian

instance: "{{ $labels.job }} ({{ $labels.instance }})"
count: '{{ $value | printf "%.0f" }}'
duration: "{{ $value | humanizeDuration }}"
share: "{{ $value | humanizePercentage }}"

# Sets $here to matchers for the alert's own labels, so that a look-up never finds a namesake in another cluster.
# Some evaluators add labels of their own, which no series has. Prometheus 3 allows names that need quotes.
here: |-
  {{- $here := "" }}
  {{- range $name, $text := $labels }}
    {{- if not (match "^(__name__|alertname|alertgroup|severity|kind)$" $name) }}
      {{- if not (match "^[a-zA-Z_][a-zA-Z0-9_]*$" $name) }}{{ $name = printf "%q" $name }}{{ end }}
      {{- $here = printf "%s%s=%q," $here $name $text }}
    {{- end }}
  {{- end }}
