"""Metrics of connection pools."""

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.application import LONG_HOLD_SECONDS, ConnectionPoolSnapshot

CONNECTION_POOLS: Subject[ConnectionPoolSnapshot] = Subject(
    title="Connection pools",
    prefix="poolwatch_connection_pool_",
    label="pool",
    label_value=lambda pool: pool.name,
    is_live=lambda pool: pool.members > 0,
    metrics=(
        Metric("in_use", "gauge", "Connections checked out.", lambda pool: pool.in_use),
        Metric("idle", "gauge", "Open connections ready for use.", lambda pool: pool.idle),
        Metric(
            "max", "gauge", "Most connections, overflow included; absent when unlimited.", lambda pool: pool.max_size
        ),
        Metric(
            "utilization_ratio", "gauge", "In use over maximum, in the fullest member.", lambda pool: pool.utilization
        ),
        Metric("waiters", "gauge", "Callers waiting for a connection.", lambda pool: pool.waiters),
        Metric(
            "long_held",
            "gauge",
            f"Connections checked out for over {LONG_HOLD_SECONDS:.0f} s.",
            lambda pool: pool.long_held,
        ),
        Metric(
            "acquire_seconds",
            "histogram",
            "Time waiting for a connection, timed-out waits included.",
            lambda pool: pool.acquire,
        ),
        Metric("hold_seconds", "histogram", "Time from checkout to return.", lambda pool: pool.hold),
        Metric(
            "acquire_timeouts_total",
            "counter",
            "Waits that ended because no connection came in time.",
            lambda pool: pool.timeouts,
        ),
        Metric("connections_opened_total", "counter", "Connections opened.", lambda pool: pool.opened),
        Metric("connections_closed_total", "counter", "Connections closed.", lambda pool: pool.closed),
        Metric(
            "connections_discarded_total",
            "counter",
            "Connections closed because a full pool could not keep them; absent until there is one.",
            lambda pool: pool.discarded or None,
        ),
        Metric(
            "busy_seconds_total",
            "counter",
            "Connection time spent checked out, current checkouts included.",
            lambda pool: pool.busy_seconds,
        ),
        Metric(
            "saturated_seconds_total",
            "counter",
            "Time with every connection in use, summed over members.",
            lambda pool: pool.saturated_seconds,
        ),
        Metric(
            "oldest_waiter_seconds", "age", "How long the oldest waiter has waited.", lambda pool: pool.oldest_waiter_at
        ),
        Metric(
            "oldest_checkout_seconds",
            "age",
            "How long the oldest checkout has been held.",
            lambda pool: pool.oldest_checkout_at,
        ),
    ),
)
