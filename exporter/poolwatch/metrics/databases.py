"""Metrics of database servers."""

from collections.abc import Callable
from operator import attrgetter
from time import monotonic

from poolwatch.metrics import database_series as series
from poolwatch.metrics.metric import Metric, Reading, Subject
from poolwatch.model.database import DatabaseSnapshot

_TABLE = ("schema", "table")
_ROOT = ("kind", *_TABLE, "user", "state")
_TASK = ("table", "status", "phase")


def _gauge(name: str, help: str, read: Callable[[DatabaseSnapshot], Reading], *labels: str) -> Metric[DatabaseSnapshot]:
    return Metric(name, "gauge", help, read, labels)


def _field(name: str, help: str) -> Metric[DatabaseSnapshot]:
    """The snapshot's field of the same name."""
    field = name.removesuffix("_total")
    return Metric(name, "gauge" if field == name else "counter", help, attrgetter(field))


def _info(db: DatabaseSnapshot) -> Reading:
    if (words := db.dialect) is None:
        return None
    return {(words.engine, db.version, words.cancel, words.terminate, words.list_prepared, words.roll_back_prepared): 1}


def _task_figure(field: str) -> Callable[[DatabaseSnapshot], Reading]:
    return lambda db: {
        (sample.table, one.status, one.phase): value
        for sample in db.task_tables
        for one in sample.statuses
        if (value := getattr(one, field)) is not None
    }


_VISIBILITY = (
    _gauge("up", "1 if the server answered.", lambda db: db.down is None),
    _gauge(
        "down_reason",
        "1 while the server is down, for why: refused, full, login, tls, timeout or error.",
        lambda db: {db.down.reason: 1} if db.down else None,
        "reason",
    ),
    _gauge(
        "info",
        "Always 1. The engine, and its statement for each remedy, with <id> in place of a session's id.",
        _info,
        "engine",
        "version",
        "cancel_statement",
        "terminate_statement",
        "list_prepared_statement",
        "roll_back_prepared_statement",
    ),
    _gauge(
        "source_available",
        "0 if this account cannot see a source. Its series are then absent; `poolwatch check` gives the fix.",
        lambda db: {source.name: source.available for source in db.sources},
        "source",
    ),
    _gauge(
        "collector_success",
        "0 if a collector's last read failed.",
        lambda db: {run.name: run.success for run in db.collectors},
        "collector",
    ),
    _gauge(
        "collector_duration_seconds",
        "How long a collector's last read took.",
        lambda db: {run.name: run.seconds for run in db.collectors},
        "collector",
    ),
    _gauge(
        "collector_skipped",
        "1 if a collector was left out to spare the server.",
        lambda db: {run.name: run.skipped for run in db.collectors},
        "collector",
    ),
)

_REPLICATION = (
    _gauge("role", "1 for its role: primary, replica or pooler.", lambda db: {db.role: 1} if db.role else None, "role"),
    _field("read_only", "1 if the server refuses its clients' writes."),
    _gauge(
        "replication_blocked_seconds",
        "On a replica, for how long applying the primary's changes has waited for a lock or a query; 0 if it does not.",
        series.replication_blocked_seconds,
    ),
    _gauge(
        "replication_blocker_session_id",
        "The session id of the oldest root that holds up replication. Never sum it.",
        series.replication_blocker_ids,
        *_ROOT,
    ),
)

_CONNECTIONS = (
    _field("connections", "Open client connections, of a server or a pooler."),
    _field("connections_max", "The server's limit on connections."),
    _field("connections_refused_total", "Connections refused because the server was full."),
    _field("connections_aborted_total", "Connections that failed to log in, or ended without closing."),
    _field("threads_running", "Sessions in a statement, whether or not it waits for a lock."),
    _field("thread_pool_threads", "Threads in MariaDB's thread pool."),
    _field("thread_pool_idle_threads", "Pool threads that are idle or, as MariaDB counts them, blocked on a lock."),
    _field("thread_pool_max_threads", "The limit on threads in MariaDB's thread pool."),
    _gauge(
        "sessions",
        "Sessions by state: active, waiting (for a lock), idle, idle_in_transaction or prepared.",
        series.sessions,
        "user",
        "state",
    ),
)

_LOCKS = (
    _gauge("lock_waiters", "Sessions waiting for a lock.", lambda db: db.locks.by_kind, "kind"),
    _gauge(
        "lock_oldest_wait_seconds",
        "Age of the oldest wait for a lock; 0 when there is none.",
        lambda db: db.locks.oldest_wait_seconds,
        "kind",
    ),
    _gauge("table_lock_waiters", "Sessions waiting for a lock on a table.", series.table_waiters, "kind", *_TABLE),
    _gauge(
        "root_blocker_waiters",
        "Sessions held up, directly or not, by the heads of a chain of waits.",
        series.root_waiters,
        *_ROOT,
    ),
    _gauge("root_blockers", "Sessions at the head of a chain of waits.", series.root_counts, *_ROOT),
    _gauge("root_sessions", "Roots, each counted once however many tables it holds.", series.root_sessions, "kind"),
    _gauge(
        "root_blocker_session_id",
        "The oldest root's session id; 0 is a prepared transaction. Never sum it.",
        series.root_ids,
        *_ROOT,
    ),
    _gauge(
        "root_blocker_program_info",
        "Always 1. The oldest root's program, as it names itself, up to the first digit or sign.",
        series.root_programs,
        *_ROOT,
        "program",
    ),
    _gauge(
        "root_blocker_rows_changed",
        "Rows that the oldest root's transaction has changed.",
        series.root_rows_changed,
        *_ROOT,
    ),
    _gauge(
        "remedy_session_id",
        "The session id to put in place of <id> in a remedy's statement. Rank 1 is the cheapest. Never sum it.",
        series.remedy_ids,
        *("kind", "pile_up", "rank", *_TABLE, "statement", "cost", "effect"),
    ),
    _gauge(
        "waiting_ddl_session_id",
        "The session id of the oldest DDL or LOCK statement that waits for a table. Never sum it.",
        series.waiting_ddl_ids,
        *_TABLE,
    ),
    _gauge(
        "blocking_ddl_session_id",
        "The session id of a running DDL statement that is itself a root. Never sum it.",
        series.blocking_ddl_ids,
        *_TABLE,
    ),
    _gauge("hot_row_waiters", "Sessions queued for rows that keep changing hands.", series.hot_row_waiters, *_TABLE),
    _gauge("hot_row_wait_seconds", "The longest wait in a hot row's queue.", series.hot_row_seconds, *_TABLE),
    _gauge(
        "hot_row_turnover",
        "Waiters that get a hot row each second. It is a lower bound.",
        series.hot_row_turnover,
        *_TABLE,
    ),
    _field("deadlocks_total", "Deadlocks that the server broke."),
    _field("lock_wait_timeouts_total", "Statements that gave up waiting for a lock."),
)

_WORK = (
    _field("oldest_transaction_seconds", "Age of the oldest open transaction; 0 when there is none."),
    _field("oldest_idle_transaction_seconds", "Age of the oldest transaction that is running no statement."),
    _field("oldest_ddl_seconds", "Age of the oldest DDL statement, running or waiting."),
    _field("slow_queries_total", "Statements that the server counted as slow."),
    _field("slow_queries_running", "Statements now older than the target's slow-query threshold."),
    _gauge(
        "core_table_slow_queries_running",
        "Statements now older than the slow-query threshold that name a core table.",
        lambda db: db.core_table_slow_queries_running,
        *_TABLE,
    ),
    _gauge("task_table_rows", "Rows in a status, whose phase is pending or working.", _task_figure("rows"), *_TASK),
    _gauge(
        "task_table_oldest_seconds",
        "Age of the oldest row in a status, when it was sampled; 0 when there is none.",
        _task_figure("oldest_seconds"),
        *_TASK,
    ),
    _gauge(
        "task_table_sample_age_seconds",
        "How long ago a task table was last read.",
        lambda db: {sample.table: monotonic() - sample.taken_at for sample in db.task_tables},
        "table",
    ),
)

DATABASES: Subject[DatabaseSnapshot] = Subject(
    title="Databases",
    prefix="poolwatch_db_",
    label="target",
    label_value=lambda db: db.target,
    is_live=lambda db: True,
    metrics=(*_VISIBILITY, *_REPLICATION, *_CONNECTIONS, *_LOCKS, *_WORK),
)
