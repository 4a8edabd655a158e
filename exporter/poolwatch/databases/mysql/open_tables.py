"""Waits for a flush, or for a MyISAM-style table lock. Both are for whoever has the table open."""

from collections import defaultdict
from collections.abc import Iterator

from poolwatch.databases.mysql.activity import Activity
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import numbers, table_label, text
from poolwatch.databases.statements import Table, kind_of
from poolwatch.model.database import LockKind, LockWait

_HANDLES = """
    SELECT CAST(OBJECT_SCHEMA AS BINARY), CAST(OBJECT_NAME AS BINARY), GROUP_CONCAT(DISTINCT OWNER_THREAD_ID)
    FROM performance_schema.table_handles WHERE OWNER_THREAD_ID > 0 AND OBJECT_TYPE = 'TABLE' GROUP BY 1, 2"""
_LOCKED = _HANDLES.replace("WHERE", "WHERE INTERNAL_LOCK IS NOT NULL AND")

_Blame = tuple[int, Table, frozenset[int]]  # A waiter, its table and its blockers.


def read_open_table_waits(connection: Connection, summary: SessionSummary, activity: Activity) -> list[LockWait]:
    def users(query: str, waiting: set[int]) -> dict[Table, tuple[set[int], frozenset[int]]]:
        found = {}
        for schema, name, threads in connection.query(query):
            sessions = {summary.id_of_thread[thread] for thread in numbers(threads) if thread in summary.id_of_thread}
            if others := sessions - waiting:
                found[text(schema), text(name)] = sessions & waiting, frozenset(others)
        return found

    waits: list[LockWait] = []
    if waiting := summary.waiting_for("flush"):
        holders = {table: others for table, (_, others) in users(_HANDLES, waiting).items()}
        waits += _grouped("flush", _flush_blame(waiting, holders, summary, activity))
    if waiting := summary.waiting_for("table"):
        contested = defaultdict(list)
        for table, (waiters, others) in users(_LOCKED, waiting).items():
            for waiter in waiters:
                contested[waiter].append((table, others))
        # With two of its tables in use by others, there is no telling which it waits for.
        waits += _grouped("table", ((waiter, *only[0]) for waiter, only in contested.items() if len(only) == 1))
    return waits


def _flush_blame(
    waiting: set[int], holders: dict[Table, frozenset[int]], summary: SessionSummary, activity: Activity
) -> Iterator[_Blame]:
    statements = activity.read(waiting.union(*holders.values()))
    for waiter in waiting & statements.keys():
        statement = statements[waiter]
        named = activity.tables_of(statement)
        is_flush = kind_of(statement.text) == "lock" and statement.text.upper().startswith("FLUSH")
        # Whoever opened a table later has the new copy of it, and holds up nobody.
        earlier = {
            table: sessions
            for table in (holders if is_flush and not named else holders.keys() & named)
            if (sessions := frozenset(one for one in holders[table] if summary.seconds_of[one] > statement.seconds))
        }
        if len(earlier) == 1:
            yield waiter, *earlier.popitem()
        elif is_flush:
            yield waiter, ("", ""), frozenset().union(*earlier.values())


def _grouped(kind: LockKind, blame: Iterator[_Blame]) -> Iterator[LockWait]:
    groups = defaultdict(list)
    for waiter, table, blockers in blame:
        groups[table, blockers].append(waiter)
    for ((schema, name), blockers), waiters in groups.items():
        yield LockWait(kind, schema, table_label(name), tuple(sorted(waiters)), 0.0, tuple(sorted(blockers)))
