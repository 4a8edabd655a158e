"""The whole chain on one screen: request, worker, pooled connection, database lock."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards import connection_pools, databases, executors
from dashboards.layout import board, leading_to
from dashboards.levels import level
from dashboards.panels import Column, Panel, graph, headline, listing
from dashboards.promql import (
    CONNECTION_POOLS,
    DATABASES,
    EXECUTORS,
    ON_TARGET,
    OPERATIONS,
    PROCESSES,
    SERVICE,
    select,
    top,
)
from dashboards.visibility import blind_spots, sight

_SUBJECTS = (OPERATIONS, EXECUTORS, CONNECTION_POOLS, DATABASES, PROCESSES)
_SLOW = level("OperationSlow", "operation_p99_seconds")
_FAILING = level("OperationFailing", "operation_error_ratio")

_P99 = OPERATIONS.quantile(0.99, "duration_seconds")
_OLDEST = OPERATIONS("oldest_seconds")
_OPERATION_ERRORS = OPERATIONS.error_ratio("finished_total")
_TASK_ERRORS = EXECUTORS.error_ratio("tasks_finished_total")


def _headlines() -> list[Panel]:
    return [
        headline(
            "Worst p99",
            "Of the slowest operation. Where no run is ending, the oldest run's age stands in.",
            "s",
            f"max({_P99} or {_OLDEST} > 0)",
            _SLOW,
            blind=OPERATIONS.unscraped,
        ),
        headline(
            "Worst error rate",
            "Errors and timeouts, in the operation or executor that has the largest share of them.",
            "percentunit",
            f"max({_OPERATION_ERRORS} or {_TASK_ERRORS})",
            _FAILING,
            blind=f"{OPERATIONS.unscraped} or {EXECUTORS.unscraped}",
        ),
        leading_to(executors.TITLE, executors.oldest_task(EXECUTORS)),
        leading_to(executors.TITLE, executors.stuck_executors(EXECUTORS)),
        leading_to(connection_pools.TITLE, connection_pools.pool_waiters(CONNECTION_POOLS)),
        leading_to(databases.TITLE, databases.lock_waiters(DATABASES)),
        leading_to(databases.TITLE, databases.root_count(DATABASES)),
        blind_spots(*_SUBJECTS),
    ]


def _chain() -> list[Panel]:
    return [
        graph(
            "Requests: p99 and oldest run",
            "The ten worst. In a stall the p99 stops, and the oldest run's age rises.",
            "s",
            [top(OPERATIONS.worst(_P99, "p99")), top(OPERATIONS.worst(_OLDEST, "oldest run"))],
            _SLOW,
        ),
        graph(
            "Workers: oldest task age",
            "The ten worst. The threshold is for queued tasks.",
            "s",
            [top(EXECUTORS.worst(EXECUTORS(f"oldest_{state}_seconds"), state)) for state in ("queued", "running")],
            executors.BACKLOG,
        ),
        graph(
            "Connections: pool waiters",
            "The ten worst. Waiters here with none on locks mean slow queries, a leak or too small a pool.",
            "short",
            [top(CONNECTION_POOLS.total(CONNECTION_POOLS("waiters")))],
        ),
        graph(
            "Database: lock waiters",
            "The ten worst. Of the four links, the one furthest right that rose is the likely cause.",
            "short",
            [top(DATABASES.worst(DATABASES("lock_waiters"), "", "kind"))],
        ),
    ]


def _findings() -> Panel:
    names = ["role", "severity", "kind", "subject", "site", *SERVICE]
    found, alike = select("poolwatch_finding", 'severity!="info"'), f"by ({', '.join(names)})"
    return listing(
        "Findings",
        "What the status pages find, the oldest first. Start with a cause: an effect follows from one.",
        [Column("Seconds", f"time() - min {alike} ({found})"), Column("Instances", f"count {alike} ({found})")],
        names,
    )


def _alerts() -> Panel:
    # That one exists only to mute others.
    matchers = 'alertstate="firing"', 'alertname!="LockPileUpRecent"'
    firing = select("ALERTS", *matchers)
    known = " or ".join(subject.known for subject in _SUBJECTS)
    names = ["alertname", "severity", *SERVICE, "operation", "pool", "loop", "queue", "target"]
    of_a_service = select("ALERTS", 'instance=""', *matchers, scope=SERVICE)
    watched = f"{firing} and {ON_TARGET} ({known}) or {of_a_service} and on ({', '.join(SERVICE)}) ({known})"
    return listing(
        "Firing alerts",
        "Those of the watched services, muted ones included. It is also empty when the rules are not loaded.",
        [Column("Alerts", f"count by ({', '.join(names)}) ({watched})")],
        names,
    )


def _operations() -> list[Panel]:
    return [
        graph(
            "Error rate",
            "The ten worst operations and executors: errors and timeouts, cancellations aside.",
            "percentunit",
            [top(OPERATIONS.worst(_OPERATION_ERRORS)), top(EXECUTORS.worst(_TASK_ERRORS, "tasks"))],
            _FAILING,
        ),
        graph(
            "Runs ended",
            "The ten busiest. A rise with no more users is often retries.",
            "ops",
            [top(OPERATIONS.total(OPERATIONS.rate("finished_total")))],
        ),
        graph(
            "Runs under way",
            "The ten with most. The one that rose first is often what holds the pool.",
            "short",
            [top(OPERATIONS.total(OPERATIONS("in_progress")))],
        ),
        graph(
            "Repeats of one key",
            "Most runs of any one key in a minute. A retry loop shows here even if each run succeeds.",
            "short",
            [top(OPERATIONS.worst(OPERATIONS("max_repeats")))],
            level("RetryLoop", "operation_repeats"),
        ),
    ]


def build() -> Dashboard:
    staleness = graph(
        "Age of the figures",
        "The ten stalest. It rises when a worker process is frozen, and its counts are then out of date.",
        "s",
        [top(PROCESSES.worst(PROCESSES("staleness_seconds")))],
    )
    rows = {
        "Is anything stuck, and at which link?": [
            _headlines(),
            _chain(),
            [_findings(), databases.root_listing(DATABASES)],
            [_alerts()],
        ],
        "Is work waiting on a socket, or in a broker?": [executors.in_front()],
        "Which operation is failing, piling up or repeating?": [_operations()],
        "Can poolwatch see everything?": [[sight(*_SUBJECTS), staleness]],
    }
    return board("Overview", "Request, worker, pooled connection, database lock: which is stuck?", _SUBJECTS, rows)
