title: Executors
groups:
  # Evaluated often, so that the alert is out within a minute of the onset.
  - name: poolwatch-deadlocks
    interval: 5s
    rules:
      - alert: ExecutorDeadlocked
        when: A starvation deadlock is proven
        expr: poolwatch_executor_deadlocked == 1
        for: 15s
        severity: critical
        summary: Executor {{ $labels.pool }} of @instance is deadlocked.
        description: >-
          Every worker waits for a task that is queued behind it. This will not recover by itself: restart the process.
          @cause

  - name: poolwatch-executors
    interval: 15s
    rules:
      # A batch's first tasks have no usual time to go by.
      - alert: ExecutorStalled
        when: >-
          Work is queued, and no task has ended for $executor_stalled_seconds, and for $executor_stalled_factor times
          the p90 of its tasks. A [batch](#batches) has until $executor_stuck_seconds
        expr: |
          poolwatch_executor_stalled_seconds > $executor_stalled_seconds
          unless poolwatch_executor_stalled_seconds / histogram_quantile(0.9, poolwatch_executor_run_seconds_bucket)
            <= $executor_stalled_factor
          unless (poolwatch:executor_batch:present and poolwatch_executor_stalled_seconds <= $executor_stuck_seconds)
        for: 30s
        severity: critical
        summary: Executor {{ $labels.pool }} of @instance has work queued, and has ended no task for @duration.
        description: |-
          @here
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
          @cause

      - alert: ExecutorTaskStuck
        when: One task has run for over $executor_stuck_seconds
        expr: poolwatch_executor_oldest_running_seconds > $executor_stuck_seconds
        severity: warning
        summary: Executor {{ $labels.pool }} of @instance has run one task for @duration.
        description: >-
          A call with no timeout can take a worker for good. /debug/threads shows the line that it is on. @cause

      # It is held for an hour, so that a periodic job does not raise it afresh on every run.
      - alert: ExecutorNestedSubmit
        when: Submissions by the pool's own workers, in any 5 minutes of the last hour, exceed $executor_nested_submits
        expr: max_over_time(poolwatch:executor_nested_submits:increase5m[1h]) > $executor_nested_submits
        severity: info
        summary: >-
          Executor {{ $labels.pool }} of @instance has tasks that submit to their own pool: about @count times in five
          minutes.
        description: If the parents wait for those tasks, the pool deadlocks for good once every worker holds a parent.

      # A full queue accepts only what it completes, so refusals count as arrivals. The last line spares a queue
      # that is draining while the burst that filled it is still within the rates' window.
      - alert: ExecutorBacklogGrowing
        when: Arrivals exceed completions, and the oldest queued task is older than $executor_backlog_seconds
        expr: |
          poolwatch_executor_oldest_queued_seconds > $executor_backlog_seconds
          and (
            poolwatch:executor_submitted:rate2m > poolwatch:executor_completed:rate2m
            or sum without (reason) (irate(poolwatch_executor_tasks_rejected_total{reason="full"}[2m])) > 0
          )
          unless max_over_time(poolwatch:executor_queue_growth:irate[40s]) < 0
          unless poolwatch:executor_batch:present
        for: 1m
        severity: warning
        summary: >-
          Executor {{ $labels.pool }} of @instance is falling behind, and its oldest queued task is @duration old.
        description: |-
          @here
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
          @cause

      - alert: ExecutorQueueWaitHigh
        when: The p99 queue wait exceeds $executor_queue_wait_seconds
        expr: |
          poolwatch:executor_queue_wait_seconds:p99 > $executor_queue_wait_seconds
          unless max_over_time(poolwatch:executor_batch:present[3m])
        for: 2m
        severity: warning
        summary: Executor {{ $labels.pool }} of @instance has a p99 queue wait of @duration.
        description: Tasks spend this long waiting for a worker, on top of their run time. @cause

      # The ratio is that of the fullest member. Java's executors have only a size and a capacity.
      - alert: ExecutorQueueNearlyFull
        when: The queue is fuller than $executor_queue_fullness_ratio
        expr: |
          (
            poolwatch_executor_queue_fullness_ratio
            or poolwatch_executor_queue_size / (poolwatch_executor_queue_capacity > 0)
          ) > $executor_queue_fullness_ratio
        for: 30s
        severity: warning
        summary: Executor {{ $labels.pool }} of @instance has its queue @share full.
        description: Once it is full, new tasks are refused or their callers block. @cause

      - alert: ExecutorRejecting
        when: Rejections as `full` in 5 minutes exceed $executor_rejections
        expr: poolwatch:executor_rejected:increase5m{reason="full"} > $executor_rejections
        severity: warning
        summary: Executor {{ $labels.pool }} of @instance refused about @count tasks in five minutes.
        description: Its queue was full. That work is lost unless the callers try again. @cause

      # In a general-purpose executor an exception is often the answer. A server's are its operations' to judge.
      - alert: ExecutorFailing
        when: >-
          Errors and timeouts exceed $executor_error_ratio of at least $executor_min_tasks. Left out are asyncio's, anyio's
          and asgiref's executors, and servers whose operations are watched
        expr: |
          poolwatch:executor_errors:ratio2m{pool!~"@general"} > $executor_error_ratio
          and poolwatch:executor_results:increase2m >= $executor_min_tasks
          unless (
            poolwatch:executor_errors:ratio2m{pool=~"@servers|celery"}
            and on (job, instance) poolwatch_operation_in_progress
          )
        for: 2m
        severity: critical
        summary: Executor {{ $labels.pool }} of @instance fails in @share of its tasks.
        description: >-
          Errors and timeouts both count. A task's exception is logged nowhere unless someone reads its future. @cause

      - alert: ExecutorSlowAndFailing
        when: >-
          The p99 queue wait exceeds $executor_queue_wait_seconds, and errors $executor_slow_error_ratio of at least
          $executor_min_tasks
        expr: |
          poolwatch:executor_queue_wait_seconds:p99 > $executor_queue_wait_seconds
          and poolwatch:executor_errors:ratio2m > $executor_slow_error_ratio
          and poolwatch:executor_results:increase2m >= $executor_min_tasks
        for: 1m
        severity: critical
        summary: >-
          Executor {{ $labels.pool }} of @instance has a p99 queue wait of @duration, and its tasks are failing.
        description: Tasks are probably missing their deadlines in the queue, and retries will deepen it. @cause
