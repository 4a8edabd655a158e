title: Operations and event loops
groups:
  # Evaluated often, so that the alert is out within a minute of the onset.
  - name: poolwatch-retry-loops
    interval: 5s
    rules:
      - alert: RetryLoop
        when: One key ran $operation_repeats times in a minute
        expr: poolwatch_operation_max_repeats >= $operation_repeats
        for: 15s
        severity: critical
        summary: Operation {{ $labels.operation }} of @instance ran one key @count times in a minute.
        description: >-
          Work that should run once is being repeated, and each run may count as a success. The status page shows the
          key. @cause

  - name: poolwatch-operations
    interval: 15s
    rules:
      # These three are the whole service's. One instance has its own only while the service's figure hides it.
      - alert: OperationSlow
        when: >-
          The service's p99, or one instance's mean, exceeds $operation_p99_seconds. Between the runs of a quiet
          operation, the median of at least $operation_min_runs in 15 minutes does
        expr: |
          poolwatch:operation_duration_seconds:p99 > $operation_p99_seconds
          or (
            poolwatch:operation_duration_seconds:median15m > $operation_p99_seconds
            and poolwatch:operation_results:increase15m >= $operation_min_runs
            unless poolwatch:operation_duration_seconds:p99
          )
          or (
            poolwatch:operation_slow_instance:seconds
            unless ignoring (@pod) poolwatch:operation_duration_seconds:p99 > $operation_p99_seconds
          )
        for: 5m
        severity: warning
        summary: Operation {{ $labels.operation }} of @instance has runs that take @duration.
        description: >-
          Over one run in a hundred exceeds its latency budget. If it is meant to be this slow, give it a budget of its
          own. @cause @worst

      - alert: OperationFailing
        when: >-
          Errors and timeouts exceed $operation_error_ratio of at least $operation_min_runs runs: the service's in 2 or
          15 minutes, or one instance's in 2
        expr: |
          poolwatch:operation_errors:ratio2m > $operation_error_ratio
          and (
            poolwatch:operation_results:increase2m >= $operation_min_runs
            or poolwatch:operation_results:increase15m >= $operation_min_runs
              and poolwatch:operation_errors:ratio15m > $operation_error_ratio
          )
          or (
            poolwatch:operation_instance_errors:ratio2m > $operation_error_ratio
            and poolwatch:operation_instance_results:increase2m >= $operation_min_runs
            unless ignoring (@pod) poolwatch:operation_errors:ratio2m > $operation_error_ratio
          )
        for: 2m
        severity: critical
        summary: Operation {{ $labels.operation }} of @instance fails in @share of its runs.
        description: >-
          Errors and timeouts both count. Timeouts point to a pool or a lock; quick errors, to a release or a
          dependency. @cause @worst

      - record: poolwatch:operation_slow_and_failing:seconds
        expr: |
          poolwatch:operation_duration_seconds:p99 > $operation_p99_seconds
          and poolwatch:operation_errors:ratio2m > $operation_slow_error_ratio
          and poolwatch:operation_results:increase2m >= $operation_min_runs

      - alert: OperationSlowAndFailing
        when: >-
          The service's p99, or one instance's mean, exceeds $operation_p99_seconds, and its errors
          $operation_slow_error_ratio of at least $operation_min_runs runs
        expr: |
          poolwatch:operation_slow_and_failing:seconds
          or (
            poolwatch:operation_slow_instance:seconds > $operation_p99_seconds
            and poolwatch:operation_instance_errors:ratio2m > $operation_slow_error_ratio
            and poolwatch:operation_instance_results:increase2m >= $operation_min_runs
            unless ignoring (@pod) poolwatch:operation_slow_and_failing:seconds
          )
        for: 1m
        severity: critical
        summary: Operation {{ $labels.operation }} of @instance has runs that take @duration, and is failing.
        description: >-
          Its slowest runs are turning into errors, even if the mean looks well. Look for waiters on a pool that it
          shares. @cause @worst

      - alert: OperationStuck
        when: One run is older than $operation_stuck_seconds
        expr: poolwatch_operation_oldest_seconds > $operation_stuck_seconds
        severity: warning
        summary: Operation {{ $labels.operation }} of @instance has a run that began @duration ago.
        description: >-
          A run that never ends records no latency and no error. /debug/threads shows the line that it is on. @cause

      # Lag is recorded only when the loop runs again, so in a stall the overdue timer stands in for the p99.
      - alert: EventLoopBlocked
        when: The p99 lag, or the present one, exceeds $event_loop_lag_seconds
        expr: |
          (
            poolwatch_event_loop_blocked_seconds > poolwatch:event_loop_lag_seconds:p99
            or poolwatch:event_loop_lag_seconds:p99
            or poolwatch_event_loop_blocked_seconds
          ) > $event_loop_lag_seconds
        for: 1m
        severity: warning
        summary: Event loop {{ $labels.loop }} of @instance runs @duration late.
        description: >-
          A blocking call or a long computation on the loop delays every task on it. /debug/threads shows the line.
          @cause
