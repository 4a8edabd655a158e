title: Queues in front of an application
groups:
  - name: poolwatch-queues
    interval: 15s
    rules:
      # Some servers accept a request at once, and queue it themselves. Either way it is one alert for the instance.
      - alert: RequestsQueued
        when: >-
          A connection has waited to be accepted for over $listener_wait_seconds, or a request for a server's worker
          for over $executor_request_wait_seconds
        expr: |
          max without (listener, pool) (
            poolwatch_listener_oldest_queued_seconds > $listener_wait_seconds
            or poolwatch_executor_oldest_queued_seconds{pool=~"@servers"} > $executor_request_wait_seconds
          )
        for: 45s
        severity: critical
        summary: Requests to @instance have waited for @duration, and no worker has taken them.
        description: |-
          @here
          {{- range query (printf "poolwatch_listener_queue_size{%s} > 0" $here) | sortByLabel "listener" -}}
            Waiting to be accepted on {{ .Labels.listener }}: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end }}
          {{- range query (printf "poolwatch_executor_workers_busy{%spool=~'@servers'}" $here) -}}
            Busy workers of {{ .Labels.pool }}: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end -}}
          The status page shows what the workers wait for.
          @cause

      - alert: BrokerBacklog
        when: A task that is due has waited in the broker for over $broker_wait_seconds
        expr: poolwatch_broker_oldest_queued_seconds > $broker_wait_seconds
        for: 30s
        severity: warning
        summary: Queue {{ $labels.queue }} of {{ $labels.job }} has a task that has waited for at least @duration.
        description: |-
          @here
          {{- range query (printf "poolwatch_broker_queue_size{%s}" $here) -}}
            Tasks in the broker: {{ printf "%.0f" .Value }}.{{ " " }}
          {{- end -}}
          Its workers are stuck or too few.
          @cause

      - alert: BrokerUnreadable
        when: A worker cannot read its queue in the broker
        expr: poolwatch_broker_unreadable == 1
        for: 2m
        severity: warning
        summary: Queue {{ $labels.queue }} cannot be read from @instance.
        description: Tasks may be piling up unseen, and none may be reaching this worker. The status page has the error.
