"""The server's own counters. They cost the same however many sessions wait."""

from dataclasses import replace

from poolwatch.databases.mysql.capabilities import Capabilities, counts_slow_queries
from poolwatch.databases.mysql.connection import Connection
from poolwatch.model.database import DatabaseSnapshot, Locks

_STATUS = """SHOW GLOBAL STATUS WHERE Variable_name IN (
    'Threads_connected', 'Threads_running', 'Connection_errors_max_connections', 'Aborted_connects', 'Aborted_clients',
    'Slow_queries', 'Innodb_row_lock_current_waits', 'Threadpool_threads', 'Threadpool_idle_threads')"""

# The first also counts errors on metadata locks; the second is InnoDB's alone.
_LOCK_ERRORS = {
    "error_summary": """SELECT ERROR_NUMBER = 1213, SUM_ERROR_RAISED
        FROM performance_schema.events_errors_summary_global_by_error WHERE ERROR_NUMBER = 1213 UNION ALL
        SELECT 0, SUM_ERROR_RAISED
        FROM performance_schema.events_errors_summary_global_by_error WHERE ERROR_NUMBER = 1205""",
    "innodb_metrics": """SELECT NAME = 'lock_deadlocks', COUNT FROM information_schema.INNODB_METRICS
        WHERE NAME IN ('lock_deadlocks', 'lock_timeouts')""",
}


def with_status(db: DatabaseSnapshot, connection: Connection, can: Capabilities | None) -> DatabaseSnapshot:
    status = {name: int(value) for name, value in connection.query(_STATUS)}
    # MariaDB shows the pool's counters, as zeros, even when it has no pool.
    has_pool = can and can.variables.get("thread_handling") == "pool-of-threads"
    ((limit, *read_only),) = connection.query("SELECT @@max_connections, @@read_only, @@innodb_read_only")
    # The count of row waiters is fuzzy, and unsigned: below zero it wraps around.
    counted = status["Innodb_row_lock_current_waits"]
    return replace(
        db,
        read_only=any(value not in (0, "OFF") for value in read_only),
        connections=status["Threads_connected"],
        connections_max=limit,
        connections_refused=status["Connection_errors_max_connections"],
        connections_aborted=status["Aborted_connects"] + status["Aborted_clients"],
        threads_running=status["Threads_running"],
        locks=Locks({"row": counted if 0 < counted < 2**31 else 0}),
        slow_queries=status["Slow_queries"] if can and counts_slow_queries(can.variables) else None,
        thread_pool_threads=status["Threadpool_threads"] if has_pool else None,
        thread_pool_idle_threads=status["Threadpool_idle_threads"] if has_pool else None,
        thread_pool_max_threads=connection.query("SELECT @@thread_pool_max_threads")[0][0] if has_pool else None,
    )


def with_lock_errors(db: DatabaseSnapshot, connection: Connection, source: str) -> DatabaseSnapshot:
    counts = dict(connection.query(_LOCK_ERRORS[source]))
    return replace(db, deadlocks=counts[1], lock_wait_timeouts=counts[0])
