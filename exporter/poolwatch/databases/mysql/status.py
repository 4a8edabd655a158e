"""The server's own counters. They cost the same however many sessions wait."""

from poolwatch.databases.mysql.capabilities import Capabilities, counts_slow_queries
from poolwatch.databases.mysql.connection import Connection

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


def read_status(connection: Connection, capabilities: Capabilities | None) -> dict[str, int]:
    """By the name of the snapshot's field, and `row_waiters`."""
    status = {name: int(value) for name, value in connection.query(_STATUS)}
    figures = {
        "connections": status["Threads_connected"],
        "connections_max": connection.query("SELECT @@max_connections")[0][0],
        "connections_refused": status["Connection_errors_max_connections"],
        "connections_aborted": status["Aborted_connects"] + status["Aborted_clients"],
        "threads_running": status["Threads_running"],
        "row_waiters": status["Innodb_row_lock_current_waits"],
    }
    if capabilities and counts_slow_queries(capabilities.variables):
        figures["slow_queries"] = status["Slow_queries"]
    # MariaDB shows the pool's counters, as zeros, even when it has no pool.
    if capabilities and capabilities.variables.get("thread_handling") == "pool-of-threads":
        figures["thread_pool_threads"] = status["Threadpool_threads"]
        figures["thread_pool_idle_threads"] = status["Threadpool_idle_threads"]
        figures["thread_pool_max_threads"] = connection.query("SELECT @@thread_pool_max_threads")[0][0]
    return figures


def read_lock_errors(connection: Connection, source: str) -> dict[str, int]:
    counts = dict(connection.query(_LOCK_ERRORS[source]))
    return {"deadlocks": counts[1], "lock_wait_timeouts": counts[0]}
