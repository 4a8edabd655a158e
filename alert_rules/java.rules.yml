# Records Micrometer's executor and HikariCP series under poolwatch's names, so that the same alerts and dashboards
# serve Java services. Micrometer's "name" label becomes "pool". Leave this file out if those have alerts of their own.
groups:
  - name: poolwatch-java
    interval: 15s
    rules:
      # Executors
      - record: poolwatch_executor_queue_size
        expr: max without (name) (label_replace(executor_queued_tasks, "pool", "$1", "name", "(.*)"))
      # An unbounded queue or pool reports a limit near 2^31.
      - record: poolwatch_executor_queue_capacity
        expr: |
          max without (name) (
            label_replace(executor_queued_tasks + (executor_queue_remaining_tasks < 1e9), "pool", "$1", "name", "(.*)")
          )
      - record: poolwatch_executor_workers
        expr: max without (name) (label_replace(executor_pool_size_threads, "pool", "$1", "name", "(.*)"))
      - record: poolwatch_executor_workers_busy
        expr: max without (name) (label_replace(executor_active_threads, "pool", "$1", "name", "(.*)"))
      - record: poolwatch_executor_workers_max
        expr: max without (name) (label_replace(executor_pool_max_threads < 1e9, "pool", "$1", "name", "(.*)"))
      - record: poolwatch_executor_utilization_ratio
        expr: |
          max without (name) (
            label_replace(executor_active_threads / (executor_pool_max_threads < 1e9), "pool", "$1", "name", "(.*)")
          )
      - record: poolwatch_executor_queue_wait_seconds_bucket
        expr: max without (name) (label_replace(executor_idle_seconds_bucket, "pool", "$1", "name", "(.*)"))
      - record: poolwatch_executor_run_seconds_bucket
        expr: max without (name) (label_replace(executor_seconds_bucket, "pool", "$1", "name", "(.*)"))
      - record: poolwatch:java_completed:total
        expr: max without (name) (label_replace(executor_completed_tasks_total, "pool", "$1", "name", "(.*)"))
      - record: poolwatch:executor_completed:rate2m
        expr: rate(poolwatch:java_completed:total[2m])

      # Micrometer counts no submissions and reports no ages, so these are derived.
      - record: poolwatch:executor_queue_growth:irate
        expr: deriv(poolwatch_executor_queue_size[1m]) and poolwatch:java_completed:total
      - record: poolwatch:executor_submitted:rate2m
        expr: |
          clamp_min(rate(poolwatch:java_completed:total[2m]) + deriv(poolwatch_executor_queue_size[2m]), 0)
      # A scheduler's queue holds tasks that are not yet due. Work waits only while every worker is busy.
      - record: poolwatch:java_waiting:tasks
        expr: |
          poolwatch_executor_queue_size > 0 and poolwatch:java_completed:total
          unless poolwatch_executor_workers_busy < clamp_min(poolwatch_executor_workers, 1)
      # In a first-in, first-out queue, the oldest task came one queue's worth of arrivals ago.
      - record: poolwatch_executor_oldest_queued_seconds
        expr: |
          (poolwatch:java_waiting:tasks or 0 * poolwatch:java_completed:total)
          / (poolwatch:executor_submitted:rate2m > 0)
      # The last time that nothing waited, or a task ended. A new series starts from now.
      - record: poolwatch:java_progress:timestamp
        expr: |
          poolwatch:java_progress:timestamp
            and poolwatch:java_waiting:tasks
            and idelta(poolwatch:java_completed:total[1m]) == 0
          or time() + 0 * poolwatch:java_completed:total
      - record: poolwatch_executor_stalled_seconds
        expr: time() - poolwatch:java_progress:timestamp

      # HikariCP
      - record: poolwatch_connection_pool_in_use
        expr: hikaricp_connections_active
      - record: poolwatch_connection_pool_idle
        expr: hikaricp_connections_idle
      - record: poolwatch_connection_pool_max
        expr: hikaricp_connections_max
      - record: poolwatch_connection_pool_utilization_ratio
        expr: hikaricp_connections_active / (hikaricp_connections_max > 0)
      - record: poolwatch_connection_pool_waiters
        expr: hikaricp_connections_pending
      - record: poolwatch_connection_pool_acquire_timeouts_total
        expr: hikaricp_connections_timeout_total
      - record: poolwatch_connection_pool_acquire_seconds_bucket
        expr: hikaricp_connections_acquire_seconds_bucket
      - record: poolwatch_connection_pool_hold_seconds_bucket
        expr: hikaricp_connections_usage_seconds_bucket
