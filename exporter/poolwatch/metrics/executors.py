"""Metrics of executors and event loops."""

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.application import EventLoopSnapshot, ExecutorSnapshot

EXECUTORS: Subject[ExecutorSnapshot] = Subject(
    title="Executors",
    prefix="poolwatch_executor_",
    label="pool",
    label_value=lambda pool: pool.name,
    is_live=lambda pool: pool.members > 0,
    metrics=(
        Metric("tasks_submitted_total", "counter", "Tasks accepted.", lambda pool: pool.submitted),
        Metric(
            "tasks_rejected_total",
            "counter",
            "Tasks refused: full or shutdown.",
            lambda pool: pool.rejected,
            labels=("reason",),
        ),
        Metric(
            "tasks_finished_total",
            "counter",
            "Tasks ended: ok, error, timeout or cancelled.",
            lambda pool: pool.finished,
            labels=("outcome",),
        ),
        Metric("queue_size", "gauge", "Live tasks waiting for a worker.", lambda pool: pool.queued),
        Metric("queue_capacity", "gauge", "The queue's bound; absent when unbounded.", lambda pool: pool.capacity),
        Metric(
            "queue_fullness_ratio",
            "gauge",
            "Queue size over capacity, in the fullest member.",
            lambda pool: pool.queue_fullness,
        ),
        Metric("workers", "gauge", "Workers that exist now.", lambda pool: pool.workers),
        Metric("workers_busy", "gauge", "Workers running a task.", lambda pool: pool.busy),
        Metric("workers_max", "gauge", "Most workers that it may have.", lambda pool: pool.max_workers),
        Metric(
            "utilization_ratio",
            "gauge",
            "Busy over maximum workers, in the busiest member.",
            lambda pool: pool.utilization,
        ),
        Metric(
            "busy_seconds_total",
            "counter",
            "Worker time spent on tasks, running ones included.",
            lambda pool: pool.busy_seconds,
        ),
        Metric(
            "saturated_seconds_total",
            "counter",
            "Time with every worker busy, summed over members.",
            lambda pool: pool.saturated_seconds,
        ),
        Metric(
            "queue_wait_seconds", "histogram", "Time queued, recorded when a task starts.", lambda pool: pool.queue_wait
        ),
        Metric("run_seconds", "histogram", "Time running, recorded when a task ends.", lambda pool: pool.run),
        Metric("oldest_queued_seconds", "age", "Age of the oldest queued task.", lambda pool: pool.oldest_queued_at),
        Metric(
            "oldest_running_seconds",
            "age",
            "Run time so far of the oldest running task.",
            lambda pool: pool.oldest_running_at,
        ),
        Metric(
            "stalled_seconds",
            "age",
            "How long work has been queued with no task ending.",
            lambda pool: pool.stalled_since,
        ),
        Metric("deadlocked", "gauge", "1 on a proven starvation deadlock.", lambda pool: pool.deadlocked),
        Metric(
            "nested_submits_total",
            "counter",
            "Tasks that a worker submitted to its own pool.",
            lambda pool: pool.nested_submits,
        ),
        Metric(
            "nested_waits_total",
            "counter",
            "Times that a worker waited on such a task's future.",
            lambda pool: pool.nested_waits,
        ),
        Metric(
            "workers_with_queued_children",
            "gauge",
            "Busy workers whose task has children queued in this same pool.",
            lambda pool: pool.workers_with_queued_children,
        ),
        Metric(
            "workers_waiting_for_connection",
            "gauge",
            "Busy workers that wait for a connection pool.",
            lambda pool: pool.workers_waiting_for,
            labels=("connection_pool",),
        ),
        Metric(
            "partly_seen",
            "gauge",
            "1 when it has tasks that cannot be followed. Its other gauges are then absent in place of 0.",
            lambda pool: pool.unseen,
        ),
    ),
    is_partial=lambda pool: pool.unseen,
)

EVENT_LOOPS: Subject[EventLoopSnapshot] = Subject(
    title="Event loops",
    prefix="poolwatch_event_loop_",
    label="loop",
    label_value=lambda loop: loop.name,
    is_live=lambda loop: loop.members > 0,
    metrics=(
        Metric("lag_seconds", "histogram", "How late a periodic timer ran.", lambda loop: loop.lag),
        Metric("blocked_seconds", "age", "How overdue that timer is now.", lambda loop: loop.blocked_since),
    ),
)
