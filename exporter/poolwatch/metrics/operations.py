"""Metrics of operations: routes, or types of task."""

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.application import OperationSnapshot

OPERATIONS: Subject[OperationSnapshot] = Subject(
    title="Operations",
    prefix="poolwatch_operation_",
    label="operation",
    label_value=lambda operation: operation.name,
    is_live=lambda operation: operation.members > 0,
    metrics=(
        Metric("duration_seconds", "histogram", "Time from start to end.", lambda operation: operation.duration),
        Metric(
            "finished_total",
            "counter",
            "Runs ended: ok, error, timeout or cancelled.",
            lambda operation: operation.finished,
            labels=("outcome",),
        ),
        Metric("in_progress", "gauge", "Runs under way.", lambda operation: operation.in_progress),
        Metric("oldest_seconds", "age", "Age of the oldest run under way.", lambda operation: operation.oldest_at),
        Metric(
            "max_repeats",
            "gauge",
            "Most runs of any one key in the last minute.",
            lambda operation: operation.max_repeats,
        ),
    ),
)
