# Generated from alert_rules/table/ by `make rules`. To change a threshold, see docs/alerts.md.
groups:
- name: poolwatch-operation-outcomes
  interval: 15s
  rules:
  - record: poolwatch:old_process:newly_scraped
    expr: time() - process_start_time_seconds > 600 unless on (job, instance) up offset 5m
  - record: poolwatch:operation_finished:increase2m
    expr: |
      poolwatch_operation_finished_total > 0
        unless poolwatch_operation_finished_total offset 2m
        unless on (job, instance) poolwatch:old_process:newly_scraped
        unless on (job, instance) (up offset 2m == 0 and max_over_time(up[1h] offset 2m) == 1)
      or
      increase(poolwatch_operation_finished_total[2m]) > 0
  - record: poolwatch:operation_finished:rate2m
    expr: |
      sum without (outcome, instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) (poolwatch:operation_finished:increase2m) / 120
      or 0 * sum without (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) (poolwatch_operation_in_progress)
  - record: poolwatch:operation_results:increase2m
    expr: sum without (outcome, instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash)
      (poolwatch:operation_finished:increase2m{outcome!="cancelled"})
  - record: poolwatch:operation_failures:increase2m
    expr: |
      sum without (outcome, instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash) (poolwatch:operation_finished:increase2m{outcome=~"error|timeout"})
      or 0 * poolwatch:operation_results:increase2m
  - record: poolwatch:operation_errors:ratio2m
    expr: poolwatch:operation_failures:increase2m / poolwatch:operation_results:increase2m
  - record: poolwatch:operation_results:increase15m
    expr: sum_over_time(poolwatch:operation_results:increase2m[15m]) / 8
  - record: poolwatch:operation_errors:ratio15m
    expr: sum_over_time(poolwatch:operation_failures:increase2m[15m]) / 8 / poolwatch:operation_results:increase15m
  - record: poolwatch:operation_instance_results:increase2m
    expr: |
      sum without (outcome) (
        poolwatch:operation_finished:increase2m{outcome!="cancelled"}
        and ignoring (outcome) poolwatch:operation_finished:increase2m{outcome=~"error|timeout"}
      )
  - record: poolwatch:operation_instance_errors:ratio2m
    expr: |
      sum without (outcome) (poolwatch:operation_finished:increase2m{outcome=~"error|timeout"})
      / poolwatch:operation_instance_results:increase2m
- name: poolwatch-operation-latency
  interval: 15s
  rules:
  - record: poolwatch:operation_duration_seconds_bucket:rate2m
    expr: sum without (instance, pod, pid, node, pod_name, kubernetes_pod_name, pod_template_hash, controller_revision_hash)
      (rate(poolwatch_operation_duration_seconds_bucket[2m]))
  - record: poolwatch:operation_duration_seconds:p95
    expr: histogram_quantile(0.95, poolwatch:operation_duration_seconds_bucket:rate2m) >= 0
  - record: poolwatch:operation_duration_seconds:p99
    expr: histogram_quantile(0.99, poolwatch:operation_duration_seconds_bucket:rate2m) >= 0
  - record: poolwatch:operation_duration_seconds:median15m
    expr: histogram_quantile(0.5, sum_over_time(poolwatch:operation_duration_seconds_bucket:rate2m[15m])) >= 0
  - record: poolwatch:operation_slow_instance:seconds
    expr: |
      rate(poolwatch_operation_duration_seconds_sum[2m]) / rate(poolwatch_operation_duration_seconds_count[2m])
        > on (job, operation) group_left () poolwatch:threshold{threshold="operation_p99_seconds"}
- name: poolwatch-recording
  interval: 15s
  rules:
  - record: poolwatch:executor_submitted:rate2m
    expr: rate(poolwatch_executor_tasks_submitted_total[2m])
  - record: poolwatch:executor_completed:rate2m
    expr: sum without (outcome) (rate(poolwatch_executor_tasks_finished_total[2m]))
  - record: poolwatch:executor_utilization:ratio2m
    expr: rate(poolwatch_executor_busy_seconds_total[2m]) / (poolwatch_executor_workers_max > 0)
  - record: poolwatch:executor_queue_wait_seconds:p95
    expr: histogram_quantile(0.95, rate(poolwatch_executor_queue_wait_seconds_bucket[2m])) >= 0
  - record: poolwatch:executor_queue_wait_seconds:p99
    expr: histogram_quantile(0.99, rate(poolwatch_executor_queue_wait_seconds_bucket[2m])) >= 0
  - record: poolwatch:executor_run_seconds:p95
    expr: histogram_quantile(0.95, rate(poolwatch_executor_run_seconds_bucket[2m])) >= 0
  - record: poolwatch:executor_run_seconds:p99
    expr: histogram_quantile(0.99, rate(poolwatch_executor_run_seconds_bucket[2m])) >= 0
  - record: poolwatch:executor_finished:increase2m
    expr: |
      poolwatch_executor_tasks_finished_total
        unless last_over_time(poolwatch_executor_tasks_finished_total[1h] offset 2m)
        unless on (job, instance) poolwatch:old_process:newly_scraped
      or
      increase(poolwatch_executor_tasks_finished_total[2m])
  - record: poolwatch:executor_results:increase2m
    expr: sum without (outcome) (poolwatch:executor_finished:increase2m{outcome!="cancelled"})
  - record: poolwatch:executor_errors:ratio2m
    expr: |
      sum without (outcome) (poolwatch:executor_finished:increase2m{outcome=~"error|timeout"})
      / (poolwatch:executor_results:increase2m > 0)
  - record: poolwatch:executor_rejected:increase5m
    expr: |
      poolwatch_executor_tasks_rejected_total
        unless last_over_time(poolwatch_executor_tasks_rejected_total[1h] offset 5m)
        unless on (job, instance) poolwatch:old_process:newly_scraped
      or
      increase(poolwatch_executor_tasks_rejected_total[5m])
  - record: poolwatch:executor_nested_submits:increase5m
    expr: |
      poolwatch_executor_nested_submits_total
        unless last_over_time(poolwatch_executor_nested_submits_total[1h] offset 5m)
        unless on (job, instance) poolwatch:old_process:newly_scraped
      or
      increase(poolwatch_executor_nested_submits_total[5m])
  - record: poolwatch:executor_queue_growth:irate
    expr: |
      irate(poolwatch_executor_tasks_submitted_total[2m])
      - sum without (outcome) (irate(poolwatch_executor_tasks_finished_total[2m]))
      + (
        sum without (reason) (irate(poolwatch_executor_tasks_rejected_total{reason="full"}[2m]))
        or 0 * poolwatch_executor_tasks_submitted_total
      )
  - record: poolwatch:executor_time_to_full:seconds
    expr: |
      (poolwatch_executor_queue_capacity - (poolwatch_executor_queue_size > 0))
      / (poolwatch:executor_queue_growth:irate > 0)
  - record: poolwatch:executor_time_to_drain:seconds
    expr: (poolwatch_executor_queue_size > 0) / -(poolwatch:executor_queue_growth:irate < 0)
  - record: poolwatch:executor_batch:present
    expr: |
      group without (kind, role, severity, subject, site) (
        label_replace(poolwatch_finding{kind="batch"}, "pool", "$1", "subject", "(.*)")
      )
  - record: poolwatch:event_loop_lag_seconds:p99
    expr: histogram_quantile(0.99, rate(poolwatch_event_loop_lag_seconds_bucket[2m])) >= 0
  - record: poolwatch:connection_pool_utilization:ratio2m
    expr: rate(poolwatch_connection_pool_busy_seconds_total[2m]) / (poolwatch_connection_pool_max > 0)
  - record: poolwatch:connection_pool_acquire_seconds:p95
    expr: histogram_quantile(0.95, rate(poolwatch_connection_pool_acquire_seconds_bucket[2m])) >= 0
  - record: poolwatch:connection_pool_acquire_seconds:p99
    expr: histogram_quantile(0.99, rate(poolwatch_connection_pool_acquire_seconds_bucket[2m])) >= 0
  - record: poolwatch:connection_pool_hold_seconds:p95
    expr: histogram_quantile(0.95, rate(poolwatch_connection_pool_hold_seconds_bucket[2m])) >= 0
  - record: poolwatch:connection_pool_hold_seconds:p99
    expr: histogram_quantile(0.99, rate(poolwatch_connection_pool_hold_seconds_bucket[2m])) >= 0
  - record: poolwatch:connection_pool_acquire_timeouts:increase5m
    expr: |
      poolwatch_connection_pool_acquire_timeouts_total
        unless last_over_time(poolwatch_connection_pool_acquire_timeouts_total[1h] offset 5m)
        unless on (job, instance) poolwatch:old_process:newly_scraped
      or
      increase(poolwatch_connection_pool_acquire_timeouts_total[5m])
  - record: poolwatch:connection_pool_wait:seconds
    expr: |
      poolwatch_connection_pool_oldest_waiter_seconds > poolwatch:connection_pool_acquire_seconds:p99
      or poolwatch:connection_pool_acquire_seconds:p99
      or poolwatch_connection_pool_oldest_waiter_seconds
  - record: poolwatch:db_connections:ratio
    expr: poolwatch_db_connections / (poolwatch_db_connections_max > 0)
  - record: poolwatch:guard_actions:increase5m
    expr: |
      poolwatch_guard_actions_total
        unless last_over_time(poolwatch_guard_actions_total[1h] offset 5m)
        unless on (job, instance) poolwatch:old_process:newly_scraped
      or
      increase(poolwatch_guard_actions_total[5m])
