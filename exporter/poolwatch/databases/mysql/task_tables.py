"""Rows and oldest age by status in a user's job table, which may be huge, and may be the very table that is locked."""

import time
from decimal import Decimal

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.values import quoted
from poolwatch.databases.target import TaskTable
from poolwatch.model.database import TaskPhase, TaskStatus, TaskTableSample

_DENIED_CODES = (1044, 1142, 1143)
_FULL_SCANS = ("ALL", "index")  # Of the table, or of a whole index.
_ACCESS_TYPE_COLUMNS = slice(3, 5)  # MySQL has a column of partitions before it, and MariaDB has not.
_YEAR_5000 = 1e11


def read_task_table(connection: Connection, table: TaskTable) -> TaskTableSample:
    phases: dict[str, TaskPhase] = {
        **dict.fromkeys(table.pending, "pending"),
        **dict.fromkeys(table.working, "working"),
    }
    # A DATETIME carries no zone. Unless told otherwise, take it as written by NOW() in a default session.
    connection.query("SET time_zone = COALESCE(%s, @@GLOBAL.time_zone)", [table.time_zone or None])
    try:
        statuses = tuple(_read_status(connection, table, status, phase) for status, phase in phases.items())
    except QueryError as error:
        if error.code not in _DENIED_CODES:
            raise
        columns = f"{quoted(table.status_column)}, {quoted(table.time_column)}"
        raise QueryError(f"{error}; it needs GRANT SELECT ({columns}) ON {_name(table)}", error.code) from None
    finally:
        connection.query("SET time_zone = 'SYSTEM'")
    return TaskTableSample(table.name, time.monotonic(), statuses)


def _name(table: TaskTable) -> str:
    return f"{quoted(table.schema)}.{quoted(table.table)}"


def _read_status(connection: Connection, table: TaskTable, status: str, phase: TaskPhase) -> TaskStatus:
    status_column, time_column = quoted(table.status_column), quoted(table.time_column)
    oldest = f"MIN({time_column})"
    query = f"SELECT COUNT(*), {oldest}, UNIX_TIMESTAMP({oldest}), UNIX_TIMESTAMP() FROM {_name(table)}"
    query = f"{query} WHERE {status_column} =".replace("%", "%%") + " %s"
    plan = connection.query(f"EXPLAIN FORMAT=TRADITIONAL {query}", [status])
    if any(value in _FULL_SCANS for step in plan for value in step[_ACCESS_TYPE_COLUMNS]):
        raise QueryError(
            f"refused: reading {table.name} would be a full scan; "
            f"it needs CREATE INDEX by_status ON {_name(table)} ({status_column}, {time_column})"
        )
    ((rows, stored, instant, now),) = connection.query(query, [status])
    if isinstance(stored, int | float | Decimal):
        instant = float(stored)
        while instant > _YEAR_5000:  # Unix time in milli-, micro- or nanoseconds.
            instant /= 1000
    age = max(float(now) - float(instant), 0.0) if instant else None
    return TaskStatus(status, phase, rows, age if rows else 0.0)
