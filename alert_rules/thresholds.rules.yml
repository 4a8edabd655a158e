# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
- name: poolwatch-thresholds
  interval: 15s
  rules:
  - record: poolwatch:operation:present
    expr: group by (job, operation) (poolwatch_operation_in_progress)
  - record: poolwatch:threshold:default
    labels:
      threshold: operation_p99_seconds
    expr: 5 * poolwatch:operation:present
  - record: poolwatch:threshold:default
    labels:
      threshold: operation_error_ratio
    expr: 0.3 * poolwatch:operation:present
  - record: poolwatch:threshold:default
    labels:
      threshold: operation_slow_error_ratio
    expr: 0.05 * poolwatch:operation:present
  - record: poolwatch:threshold:default
    labels:
      threshold: operation_min_runs
    expr: 20 * poolwatch:operation:present
  - record: poolwatch:threshold:default
    labels:
      threshold: operation_repeats
    expr: 100 * poolwatch:operation:present
  - record: poolwatch:threshold:default
    labels:
      threshold: operation_stuck_seconds
    expr: 600 * poolwatch:operation:present
  - record: poolwatch:executor:present
    expr: group by (job, pool) ({__name__=~"poolwatch_executor_.+", le=""})
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_queue_wait_seconds
    expr: 5 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_backlog_seconds
    expr: 10 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_request_wait_seconds
    expr: 10 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_queue_fullness_ratio
    expr: 0.8 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_rejections
    expr: 0 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_stalled_seconds
    expr: 60 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_stalled_factor
    expr: 3 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_stuck_seconds
    expr: 600 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_error_ratio
    expr: 0.3 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_slow_error_ratio
    expr: 0.05 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_min_tasks
    expr: 20 * poolwatch:executor:present
  - record: poolwatch:threshold:default
    labels:
      threshold: executor_nested_submits
    expr: 0 * poolwatch:executor:present
  - record: poolwatch:listener:present
    expr: group by (job, listener) (poolwatch_listener_oldest_queued_seconds)
  - record: poolwatch:threshold:default
    labels:
      threshold: listener_wait_seconds
    expr: 10 * poolwatch:listener:present
  - record: poolwatch:broker:present
    expr: group by (job, queue) ({__name__=~"poolwatch_broker_.+"})
  - record: poolwatch:threshold:default
    labels:
      threshold: broker_wait_seconds
    expr: 60 * poolwatch:broker:present
  - record: poolwatch:event_loop:present
    expr: group by (job, loop) ({__name__=~"poolwatch_event_loop_.+", le=""})
  - record: poolwatch:threshold:default
    labels:
      threshold: event_loop_lag_seconds
    expr: 1 * poolwatch:event_loop:present
  - record: poolwatch:connection_pool:present
    expr: group by (job, pool) ({__name__=~"poolwatch_connection_pool_.+", le=""})
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_use_warning_ratio
    expr: 0.6 * poolwatch:connection_pool:present
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_use_critical_ratio
    expr: 0.8 * poolwatch:connection_pool:present
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_acquire_warning_seconds
    expr: 1 * poolwatch:connection_pool:present
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_acquire_critical_seconds
    expr: 3 * poolwatch:connection_pool:present
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_acquire_timeouts
    expr: 0 * poolwatch:connection_pool:present
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_leak_seconds
    expr: 600 * poolwatch:connection_pool:present
  - record: poolwatch:threshold:default
    labels:
      threshold: connection_discards
    expr: 100 * poolwatch:connection_pool:present
  - record: poolwatch:db:present
    expr: group by (job, target) ({__name__=~"poolwatch_db_.+"})
  - record: poolwatch:threshold:default
    labels:
      threshold: db_lock_waiters
    expr: 5 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_lock_wait_seconds
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_row_lock_waiters
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_row_lock_wait_seconds
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_lock_long_wait_seconds
    expr: 60 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_hot_row_waiters
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_hot_row_warning_seconds
    expr: 1 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_hot_row_critical_seconds
    expr: 3 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_lock_errors_warning_per_minute
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_lock_errors_critical_per_minute
    expr: 60 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_replication_warning_seconds
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_replication_critical_seconds
    expr: 60 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_idle_transaction_seconds
    expr: 300 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_ddl_seconds
    expr: 600 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_connections_ratio
    expr: 0.85 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_slow_queries
    expr: 10 * poolwatch:db:present
  - record: poolwatch:threshold:default
    labels:
      threshold: db_core_table_slow_queries
    expr: 0 * poolwatch:db:present
  - record: poolwatch:task_table:present
    expr: group by (job, table) (poolwatch_db_task_table_oldest_seconds)
  - record: poolwatch:threshold:default
    labels:
      threshold: task_working_seconds
    expr: 600 * poolwatch:task_table:present
  - record: poolwatch:threshold:default
    labels:
      threshold: task_pending_seconds
    expr: 600 * poolwatch:task_table:present
  - record: poolwatch:process:present
    expr: group by (job) (poolwatch_process_staleness_seconds)
  - record: poolwatch:threshold:default
    labels:
      threshold: process_stale_seconds
    expr: 60 * poolwatch:process:present
  - record: poolwatch:threshold:chosen
    expr: max by (threshold, job, operation, pool, listener, queue, loop, target, table) (poolwatch:threshold:override)
  - record: poolwatch:threshold
    expr: |
      0 * poolwatch:threshold:default + poolwatch:threshold:chosen
      or 0 * poolwatch:threshold:default + ignoring (job) group_left () poolwatch:threshold:chosen{job=""}
      or 0 * poolwatch:threshold:default + on (threshold, job) group_left () poolwatch:threshold:chosen{operation="", pool="", listener="", queue="", loop="", target="", table=""}
      or 0 * poolwatch:threshold:default + on (threshold) group_left () poolwatch:threshold:chosen{job="", operation="", pool="", listener="", queue="", loop="", target="", table=""}
      or poolwatch:threshold:default
