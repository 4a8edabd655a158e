"""For every alert: a state that is just quiet, one that is just bad, and what it must then say."""

from dataclasses import dataclass, field

from tests.rules.shipped import override
from tests.rules.simulation import SERVICE, WHERE, histogram, plain_description

OPERATION, POOL, TARGET = {"operation": "pay"}, {"pool": "p"}, {"target": "db"}
PAY, EXECUTOR = "Operation pay of shop (a:1)", "Executor p of shop (a:1)"
CONNECTIONS, DATABASE = "Connection pool p of shop (a:1)", "Database db"
ALL_PAY, WORST = "Operation pay of shop", "It is worst on a:1."
FAILING, SLOW_AND_FAILING = map(plain_description, ("OperationFailing", "OperationSlowAndFailing"))
REQUESTS = "Requests to shop (a:1) have waited for"
REPLICATION = "Replication on db is held up, so reads there are stale."
UNSEEN_ROOT = "The root blocker cannot be seen: `poolwatch blockers` shows what can, and `poolwatch check` says why."


@dataclass(frozen=True)
class Boundary:
    alert: str
    severity: str
    fires_after: int
    labels: dict
    bad: dict  # A gauge's value, or a counter's growth in each step.
    quiet: list[dict]  # One for each condition, each differing from `bad` only in that one.
    summary: str
    description: str | None = None
    clears_after: int = 0
    healthy: dict = field(default_factory=dict)  # Before the onset. All else is 0.
    overrides: tuple = ()

    @property
    def where(self):
        return SERVICE if self.alert in ("OperationSlow", "OperationFailing", "OperationSlowAndFailing") else WHERE


def gauge(alert, severity, fires_after, labels, name, quiet, bad, summary, description=None, *, beside=(), **options):
    own = ", ".join(f'{key}="{value}"' for key, value in labels.items())
    series = f"{name}{{{own}}}"
    bad, quiet = {series: bad, **dict(beside)}, [{series: quiet}]
    return Boundary(alert, severity, fires_after, labels, bad, quiet, summary, description, **options)


def durations(name, slow, seconds=6):
    """`slow` events in every 200 take that long."""
    return histogram(name, {0.01: 200 - slow, seconds: slow})


def outcomes(name, ok, error, timeout=0):
    counts = {"ok": ok, "error": error, "timeout": timeout, "cancelled": 50}
    return {name.replace("}", f', outcome="{outcome}"}}'): count for outcome, count in counts.items()}


def failing(alert, labels, name, summary, description=None):
    quiet = [outcomes(name, 70, 20, 10), outcomes(name, 0, 1)]
    return Boundary(
        alert, "critical", 120, labels, outcomes(name, 69, 20, 11), quiet, summary, description, clears_after=120
    )


def slow_and_failing(alert, labels, latency, finished, summary, description=None):
    bad = durations(latency, 4) | outcomes(finished, 94, 6)
    quiet = [durations(latency, 1), outcomes(finished, 95, 5), outcomes(finished, 1, 1)]
    return Boundary(alert, "critical", 60, labels, bad, quiet, summary, description, clears_after=120)


def slow(alert, severity, fires_after, labels, name, seconds, summary):
    bad, quiet = durations(name, 4, seconds), [durations(name, 4, seconds - 1), durations(name, 1, seconds)]
    return Boundary(alert, severity, fires_after, labels, bad, quiet, summary, clears_after=120)


def pile_up(alert, fires_after, kind, least):
    waiters, age = (f'_db_lock_{name}{{target="db", kind="{kind}"}}' for name in ("waiters", "oldest_wait_seconds"))
    return Boundary(
        alert,
        "critical",
        fires_after,
        TARGET | {"kind": kind},
        {waiters: least, age: 11},
        [{waiters: least - 1}, {age: 10}],
        f"{least} sessions of db wait for a {kind} lock.",
        f"The oldest has waited for 11s. {UNSEEN_ROOT}",
    )


def hot_row(severity, fires_after, limit):
    waiters, age, turnover = (
        f'_db_hot_row_{name}{{target="db", schema="shop", table="stock"}}'
        for name in ("waiters", "wait_seconds", "turnover")
    )
    return Boundary(
        "HotRow",
        severity,
        fires_after,
        TARGET,
        {waiters: 10, age: limit + 0.5, turnover: 20},
        [{waiters: 9}, {age: limit}],
        f"{DATABASE} has a hot row, for which sessions wait up to {limit + 0.5}s.",
        "10 sessions take turns at a row of shop.stock. It changes hands 20.0 times a second. "
        "No one session is to blame, and ending one will not help. Throttle what writes the row.",
        clears_after=30,
    )


def storms(alert, counter, summary):
    """At the onset the counter steps from just under the threshold's pace to just over it, and later back."""
    name = f'{counter}{{target="db"}}'
    for severity, fires_after, limit in (("warning", 120, 10), ("critical", 60, 60)):
        under, over = {name: (limit - 0.04) / 4}, {name: (limit + 0.4) / 4}
        alone = [override("db_lock_errors_warning_per_minute", "Inf")] * (severity == "critical")
        options = {"clears_after": 120, "healthy": under, "overrides": tuple(alone)}
        yield Boundary(alert, severity, fires_after, TARGET, over, [under], summary.format(limit), **options)


_DURATION, _RUNS = '_operation_duration_seconds{operation="pay"}', '_operation_finished_total{operation="pay"}'
_WAIT, _TASKS = '_executor_queue_wait_seconds{pool="p"}', '_executor_tasks_finished_total{pool="p"}'
_SUBMITTED, _OLDEST = '_executor_tasks_submitted_total{pool="p"}', '_executor_oldest_queued_seconds{pool="p"}'
_ACQUIRE = '_connection_pool_acquire_seconds{pool="p"}'
_USE, _WAITER = "_connection_pool_utilization_ratio", "_connection_pool_oldest_waiter_seconds"
_IN_USE, _WAITERS = f'{_USE}{{pool="p"}}', '_connection_pool_waiters{pool="p"}'
_ROWS, _TASK_TABLE = "_db_task_table_oldest_seconds", TARGET | {"table": "shop.tasks"}
_ACCEPT = '_listener_oldest_queued_seconds{listener=":80"}'
_SERVER = '_executor_oldest_queued_seconds{pool="waitress"}'
_ROW_WAITERS, _ROW_WAIT = (f'_db_lock_{name}{{target="db", kind="row"}}' for name in ("waiters", "oldest_wait_seconds"))
_DB_UP, _UNSHARED = '_db_up{target="db"}', '_process_unshared{pid="7"}'

# fmt: off
BOUNDARIES = [
    gauge("RetryLoop", "critical", 15, OPERATION, "_operation_max_repeats", 99, 100,
          f"{PAY} ran one key 100 times in a minute."),
    slow("OperationSlow", "warning", 300, OPERATION, _DURATION, 6, f"{ALL_PAY} has runs that take 7.5s."),
    failing("OperationFailing", OPERATION, _RUNS, f"{ALL_PAY} fails in 31% of its runs.", f"{FAILING}\n{WORST}"),
    slow_and_failing("OperationSlowAndFailing", OPERATION, _DURATION, _RUNS,
                     f"{ALL_PAY} has runs that take 7.5s, and is failing.", f"{SLOW_AND_FAILING}\n{WORST}"),
    gauge("OperationStuck", "warning", 0, OPERATION, "_operation_oldest_seconds", 600, 601,
          f"{PAY} has a run that began 10m 1s ago."),
    gauge("EventLoopBlocked", "warning", 60, {"loop": "l"}, "_event_loop_blocked_seconds", 1, 1.5,
          "Event loop l of shop (a:1) runs 1.5s late."),
    slow("EventLoopBlocked", "warning", 60, {"loop": "l"}, '_event_loop_lag_seconds{loop="l"}', 2,
         "Event loop l of shop (a:1) runs 1.5s late."),

    gauge("ExecutorDeadlocked", "critical", 15, POOL, "_executor_deadlocked", 0, 1, f"{EXECUTOR} is deadlocked."),
    gauge("ExecutorStalled", "critical", 30, POOL, "_executor_stalled_seconds", 60, 61,
          f"{EXECUTOR} has work queued, and has ended no task for 1m 1s.",
          "/debug/threads shows the line that the workers are on."),
    gauge("ExecutorTaskStuck", "warning", 0, POOL, "_executor_oldest_running_seconds", 600, 601,
          f"{EXECUTOR} has run one task for 10m 1s."),
    gauge("ExecutorNestedSubmit", "info", 0, POOL, "_executor_nested_submits_total", 0, 2,
          f"{EXECUTOR} has tasks that submit to their own pool: about 2 times in five minutes.", clears_after=3900),
    Boundary("ExecutorBacklogGrowing", "warning", 60, POOL,
             {_OLDEST: 11, _SUBMITTED: 600, **outcomes(_TASKS, 400, 0)}, [{_OLDEST: 10}, {_SUBMITTED: 450}],
             f"{EXECUTOR} is falling behind, and its oldest queued task is 11s old.",
             "It accepts 25.0 tasks a second. It completes 18.8. "
             "A longer run time means that tasks got slower; otherwise there is more traffic."),
    slow("ExecutorQueueWaitHigh", "warning", 120, POOL, _WAIT, 6, f"{EXECUTOR} has a p99 queue wait of 7.5s."),
    gauge("ExecutorQueueNearlyFull", "warning", 30, POOL, "_executor_queue_fullness_ratio", 0.8, 0.81,
          f"{EXECUTOR} has its queue 81% full.",
          beside={'_executor_queue_size{pool="p"}': 81, '_executor_queue_capacity{pool="p"}': 400}),
    gauge("ExecutorRejecting", "warning", 0, POOL | {"reason": "full"}, "_executor_tasks_rejected_total", 0, 2,
          f"{EXECUTOR} refused about 2 tasks in five minutes.", clears_after=300,
          beside={'_executor_tasks_rejected_total{pool="p", reason="shutdown"}': 9}),
    failing("ExecutorFailing", POOL, _TASKS, f"{EXECUTOR} fails in 31% of its tasks."),
    slow_and_failing("ExecutorSlowAndFailing", POOL, _WAIT, _TASKS,
                     f"{EXECUTOR} has a p99 queue wait of 7.5s, and its tasks are failing."),

    gauge("ConnectionPoolSaturated", "warning", 300, POOL, _USE, 0.6, 0.61, f"{CONNECTIONS} is 61% in use."),
    Boundary("ConnectionPoolSaturated", "critical", 60, POOL, {_IN_USE: 0.81, _WAITERS: 1},
             [{_IN_USE: 0.8}, {_WAITERS: 0}], f"{CONNECTIONS} is 81% in use."),
    gauge("ConnectionAcquireSlow", "warning", 120, POOL, _WAITER, 1, 1.5,
          f"{CONNECTIONS} keeps callers waiting for 1.5s."),
    gauge("ConnectionAcquireSlow", "critical", 60, POOL, _WAITER, 3, 3.5,
          f"{CONNECTIONS} keeps callers waiting for 3.5s.", beside=durations(_ACQUIRE, 0)),
    slow("ConnectionAcquireSlow", "warning", 120, POOL, _ACQUIRE, 2, f"{CONNECTIONS} keeps callers waiting for 1.5s."),
    slow("ConnectionAcquireSlow", "critical", 60, POOL, _ACQUIRE, 4, f"{CONNECTIONS} keeps callers waiting for 4s."),
    gauge("ConnectionAcquireTimeouts", "warning", 0, POOL, "_connection_pool_acquire_timeouts_total", 0, 2,
          f"{CONNECTIONS} timed out about 2 callers in five minutes.", clears_after=300),
    gauge("ConnectionLeak", "warning", 0, POOL, "_connection_pool_oldest_checkout_seconds", 600, 601,
          f"{CONNECTIONS} has had a connection checked out for 10m 1s."),
    gauge("ConnectionsDiscarded", "info", 600, POOL, "_connection_pool_connections_discarded_total", 4, 120,
          f"{CONNECTIONS} discarded about 2400 connections in five minutes.", clears_after=300),

    Boundary("RequestsQueued", "critical", 45, {}, {_ACCEPT: 11, '_listener_queue_size{listener=":80"}': 20},
             [{_ACCEPT: 10}], f"{REQUESTS} 11s, and no worker has taken them.",
             "Waiting to be accepted on :80: 20. The status page shows what the workers wait for."),
    Boundary("RequestsQueued", "critical", 45, {},
             {_SERVER: 11, _OLDEST: 99, '_executor_workers_busy{pool="waitress"}': 4},
             [{_SERVER: 10}], f"{REQUESTS} 11s, and no worker has taken them.",
             "Busy workers of waitress: 4. The status page shows what the workers wait for."),
    gauge("BrokerBacklog", "warning", 30, {"queue": "q"}, "_broker_oldest_queued_seconds", 60, 61,
          "Queue q of shop has a task that has waited for at least 1m 1s.",
          "Tasks in the broker: 994. Its workers are stuck or too few.", beside={'_broker_queue_size{queue="q"}': 994}),
    gauge("BrokerUnreadable", "warning", 120, {"queue": "q"}, "_broker_unreadable", 0, 1,
          "Queue q cannot be read from shop (a:1)."),

    pile_up("MetadataLockPileUp", 15, "metadata", 5),
    pile_up("ServerLockPileUp", 15, "global", 5),
    pile_up("RowLockPileUp", 60, "row", 10),
    Boundary("LockWaitLong", "warning", 30, TARGET | {"kind": "row"}, {_ROW_WAITERS: 1, _ROW_WAIT: 61},
             [{_ROW_WAIT: 60}], "Sessions of db in a long wait for a row lock: 1.",
             f"The oldest has waited for 1m 1s. {UNSEEN_ROOT}"),
    hot_row("warning", 120, 1),
    hot_row("critical", 60, 3),
    *storms("DeadlockStorm", "_db_deadlocks_total", "Database db breaks {} deadlocks a minute."),
    *storms("LockTimeoutStorm", "_db_lock_wait_timeouts_total",
            "On db, {} statements a minute give up waiting for a lock."),
    gauge("ReplicationBlocked", "warning", 30, TARGET, "_db_replication_blocked_seconds", 10, 11, REPLICATION,
          "Its present wait has lasted 11s. `poolwatch blockers` lists the suspects."),
    gauge("ReplicationBlocked", "critical", 0, TARGET, "_db_replication_blocked_seconds", 60, 61, REPLICATION,
          "Its present wait has lasted 1m 1s. `poolwatch blockers` lists the suspects."),
    gauge("DatabaseTurnedReadOnly", "warning", 30, TARGET, "_db_read_only", 0, 1,
          f"{DATABASE} took writes within the last hour, and is now read-only."),
    gauge("DatabaseUnreachable", "critical", 60, TARGET, "_db_up", 1, 0,
          f"{DATABASE} does not answer poolwatch at a:1.",
          'The reason is "full". Until it answers, none of its other alerts can fire.',
          beside={'_db_down_reason{target="db", reason="full"}': 1}, healthy={_DB_UP: 1}),
    gauge("DatabaseNearMaxConnections", "warning", 60, TARGET, "_db_connections", 85, 86,
          f"{DATABASE} has 86% of its connections in use.", beside={'_db_connections_max{target="db"}': 100}),
    gauge("DatabaseIdleTransaction", "warning", 60, TARGET, "_db_oldest_idle_transaction_seconds", 300, 301,
          f"{DATABASE} has an idle transaction that has been open for 5m 1s."),
    gauge("DatabaseLongDDL", "warning", 60, TARGET, "_db_oldest_ddl_seconds", 600, 601,
          f"{DATABASE} has a DDL statement that began 10m 1s ago."),
    gauge("DatabaseSlowQueries", "warning", 180, TARGET, "_db_slow_queries_running", 10, 11,
          f"{DATABASE} has about 11 slow queries, running or ended in the last two minutes."),
    gauge("DatabaseSlowQueries", "warning", 180, TARGET, "_db_slow_queries_total", 1, 11,
          f"{DATABASE} has about 88 slow queries, running or ended in the last two minutes.", clears_after=120),
    gauge("CoreTableSlowQueries", "warning", 60, TARGET | {"schema": "shop", "table": "orders"},
          "_db_core_table_slow_queries_running", 0, 1, "Core table shop.orders of db has slow queries running: 1."),
    gauge("TaskTableStuck", "warning", 60, _TASK_TABLE | {"status": "RUNNING", "phase": "working"}, _ROWS, 600, 601,
          "Task table shop.tasks of db has a row in RUNNING for 10m 1s."),
    gauge("TaskTableBacklog", "warning", 60, _TASK_TABLE | {"status": "NEW", "phase": "pending"}, _ROWS, 600, 601,
          "Task table shop.tasks of db has a row in NEW for 10m 1s."),
    gauge("GuardActed", "warning", 0, TARGET | {"reason": "blocking_ddl", "outcome": "failed"},
          "_guard_actions_total", 0, 2,
          "Guard on db counted about 2 actions in five minutes: blocking_ddl, failed.", clears_after=300),
    *(gauge("GuardPowerless", "warning", 300, TARGET, name, 1, 0,
            "Guard at a:1 cannot see or cannot cancel statements on db.", healthy={f'{name}{{target="db"}}': 1})
      for name in ("_guard_watching", "_guard_can_cancel")),

    gauge("PoolwatchDown", "critical", 120, {}, "up", 1, 0, "Prometheus cannot scrape shop (a:1).",
          beside={"_process_members": 1, '_listener_queue_size{listener=":80"}': 0}, healthy={"up{}": 1}),
    gauge("PoolwatchCollectorFailing", "warning", 300, TARGET | {"collector": "locks"}, "_db_collector_success", 1, 0,
          "Collector locks keeps failing on database db.",
          healthy={'_db_collector_success{target="db", collector="locks"}': 1}),
    gauge("PoolwatchStale", "warning", 60, {}, "_process_staleness_seconds", 60, 61,
          "A process of shop (a:1) last reported 1m 1s ago."),
    Boundary("PoolwatchUnshared", "warning", 600, {}, {_UNSHARED: 1}, [{_UNSHARED: 0}],
             "Each scrape of shop (a:1) shows only one of its worker processes."),
    gauge("PoolwatchPartlySeen", "info", 300, {"pool": "web"}, "_executor_partly_seen", 0, 1,
          "poolwatch cannot follow some tasks of executor web."),
    gauge("PoolwatchBlind", "info", 300, TARGET | {"source": "locks"}, "_db_source_available", 1, 0,
          "poolwatch cannot see locks on database db.",
          healthy={'_db_source_available{target="db", source="locks"}': 1}),
]
# fmt: on
