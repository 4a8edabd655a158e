"""Pools of database and HTTP connections."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.layout import board
from dashboards.levels import ANY_WAITING, level, levels
from dashboards.panels import Panel, graph, headline
from dashboards.promql import CONNECTION_POOLS, Subject
from dashboards.visibility import blind_spots

TITLE = "Connection pools"
_USE = levels("ConnectionPoolSaturated", "connection_use_{}_ratio")
_WAIT = levels("ConnectionAcquireSlow", "connection_acquire_{}_seconds")


def pool_waiters(pool: Subject) -> Panel:
    return headline(
        "Pool waiters",
        "Callers that are waiting for a connection now, in all pools.",
        "short",
        f"sum({pool('waiters')})",
        ANY_WAITING,
        blind=pool.unscraped,
    )


def _waiting(pool: Subject) -> list[list[Panel]]:
    oldest, fullest = f"max({pool('oldest_waiter_seconds')})", f"max({pool('utilization_ratio')})"
    return [
        [
            pool_waiters(pool),
            headline("Oldest waiter", "The longest wait under way.", "s", oldest, *_WAIT, blind=pool.unscraped),
            headline("Fullest pool", "In use over maximum.", "percentunit", fullest, *_USE, blind=pool.unscraped),
            blind_spots(pool),
        ],
        [
            graph("Waiters", "Callers waiting for a connection.", "short", [pool.total(pool("waiters"))]),
            graph(
                "Time to get a connection",
                "Recorded when a wait ends. In a stall the quantiles stop, and the oldest waiter's age rises.",
                "s",
                pool.latency("acquire_seconds", "oldest_waiter_seconds", "oldest waiter"),
                *_WAIT,
            ),
            graph(
                "Timeouts",
                "Callers that gave up waiting. Any at all raises ConnectionAcquireTimeouts.",
                "ops",
                [pool.total(pool.rate("acquire_timeouts_total"))],
            ),
        ],
    ]


def _fullness(pool: Subject) -> list[list[Panel]]:
    average = f"{pool.rate('busy_seconds_total')} / ({pool('max')} > 0)"
    return [
        [
            graph(
                "Pool utilisation",
                "At each scrape, and averaged over all the time between. An unlimited pool has no figure.",
                "percentunit",
                [pool.worst(pool("utilization_ratio"), "at scrape"), pool.worst(average, "average")],
                *_USE,
            ),
            graph(
                "Connections",
                "The maximum includes overflow.",
                "short",
                [
                    pool.total(pool("in_use"), "in use"),
                    pool.total(pool("idle"), "idle"),
                    pool.total(pool("max"), "maximum"),
                ],
            ),
            graph(
                "Time spent full",
                "The share of time with every connection in use. Worker processes add up, so it can pass 100%.",
                "percentunit",
                [pool.worst(pool.rate("saturated_seconds_total"))],
            ),
        ]
    ]


def _cause(pool: Subject) -> list[list[Panel]]:
    return [
        [
            graph(
                "Hold time",
                "Waiters with short holds: the pool is too small. Holds that all rose: the database is slow or locked. "
                "An oldest checkout that rises alone: a leak, or a transaction around a slow call.",
                "s",
                pool.latency("hold_seconds", "oldest_checkout_seconds", "oldest checkout"),
                level("ConnectionLeak", "connection_leak_seconds"),
            ),
            graph(
                "Long-held connections",
                "A count that climbs in steps and never falls is a leak.",
                "short",
                [pool.total(pool("long_held"))],
            ),
            graph(
                "Connections opened and closed",
                "Steady churn means that overflow is in constant use, or that connections keep breaking. "
                "Discarded ones came back to a pool that was too small to keep them.",
                "ops",
                [
                    pool.total(pool.rate("connections_opened_total"), "opened"),
                    pool.total(pool.rate("connections_closed_total"), "closed"),
                    pool.total(pool.rate("connections_discarded_total"), "discarded"),
                ],
            ),
        ]
    ]


def build() -> Dashboard:
    pool = CONNECTION_POOLS.narrowed_by("connection_pool")
    rows = {
        "Are callers waiting for a connection?": _waiting(pool),
        "How full are the pools?": _fullness(pool),
        "Is it a slow database, a leak, or too small a pool?": _cause(pool),
    }
    return board(TITLE, "Pools of database and HTTP connections.", [pool], rows)
