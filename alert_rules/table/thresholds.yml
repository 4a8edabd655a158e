# Each kind of thing that is watched: the label that names one, the series that show it to exist, and its defaults.
operation:
  label: operation
  series: poolwatch_operation_in_progress
  defaults:
    operation_p99_seconds: 5
    operation_error_ratio: 0.3
    operation_slow_error_ratio: 0.05
    operation_min_runs: 20
    operation_repeats: 100
    operation_stuck_seconds: 600

executor:
  label: pool
  series: '{__name__=~"poolwatch_executor_.+", le=""}'
  defaults:
    executor_queue_wait_seconds: 5
    executor_backlog_seconds: 10
    executor_request_wait_seconds: 10
    executor_queue_fullness_ratio: 0.8
    executor_rejections: 0
    executor_stalled_seconds: 60
    executor_stalled_factor: 3
    executor_stuck_seconds: 600
    executor_error_ratio: 0.3
    executor_slow_error_ratio: 0.05
    executor_min_tasks: 20
    executor_nested_submits: 0

listener:
  label: listener
  series: poolwatch_listener_oldest_queued_seconds
  defaults:
    listener_wait_seconds: 10

broker:
  label: queue
  series: '{__name__=~"poolwatch_broker_.+"}'
  defaults:
    broker_wait_seconds: 60

event_loop:
  label: loop
  series: '{__name__=~"poolwatch_event_loop_.+", le=""}'
  defaults:
    event_loop_lag_seconds: 1

connection_pool:
  label: pool
  series: '{__name__=~"poolwatch_connection_pool_.+", le=""}'
  defaults:
    connection_use_warning_ratio: 0.6
    connection_use_critical_ratio: 0.8
    connection_acquire_warning_seconds: 1
    connection_acquire_critical_seconds: 3
    connection_acquire_timeouts: 0
    connection_leak_seconds: 600
    connection_discards: 100

db:
  label: target
  series: '{__name__=~"poolwatch_db_.+"}'
  defaults:
    db_lock_waiters: 5
    db_lock_wait_seconds: 10
    db_row_lock_waiters: 10
    db_row_lock_wait_seconds: 10
    db_lock_long_wait_seconds: 60
    db_hot_row_waiters: 10
    db_hot_row_warning_seconds: 1
    db_hot_row_critical_seconds: 3
    db_lock_errors_warning_per_minute: 10
    db_lock_errors_critical_per_minute: 60
    db_replication_warning_seconds: 10
    db_replication_critical_seconds: 60
    db_idle_transaction_seconds: 300
    db_ddl_seconds: 600
    db_connections_ratio: 0.85
    db_slow_queries: 10
    db_core_table_slow_queries: 0

task_table:
  label: table
  series: poolwatch_db_task_table_oldest_seconds
  defaults:
    task_working_seconds: 600
    task_pending_seconds: 600

process:
  series: poolwatch_process_staleness_seconds
  defaults:
    process_stale_seconds: 60
