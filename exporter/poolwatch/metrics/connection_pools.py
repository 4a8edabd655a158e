"""Metrics of connection pools."""

from collections import Counter
from operator import attrgetter

from poolwatch.metrics.metric import Metric, Reading, Subject
from poolwatch.metrics.servers import server_label
from poolwatch.model.application import LONG_HOLD_SECONDS, ConnectionPoolSnapshot
from poolwatch.model.sites import site_label

MAX_HELD_SESSIONS = 10  # Of each pool.


def _held_sessions(pool: ConnectionPoolSnapshot) -> Reading:
    """Each line's oldest comes before any line's second, so that one line's crowd cannot hide another's."""
    ranks: Counter[tuple[str, str, str]] = Counter()
    held = []
    for one in sorted(pool.checkouts, key=attrgetter("since")):
        if one.session:
            place = one.session.address, one.operation, site_label(one.site)
            ranks[place] += 1
            held.append((ranks[place], one.since, place, one.session.id))
    return {
        (server_label(address), operation, site, str(rank)): session
        for rank, _, (address, operation, site), session in sorted(held)[:MAX_HELD_SESSIONS]
    }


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
        Metric(
            "held_session_id",
            "gauge",
            f"The session ids of up to {MAX_HELD_SESSIONS} connections held for over 1 s. "
            "Rank 1 is the oldest from its line. Never sum it.",
            _held_sessions,
            ("server", "operation", "site", "rank"),
        ),
    ),
)
