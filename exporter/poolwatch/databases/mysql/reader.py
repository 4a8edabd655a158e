"""Reads a MySQL or MariaDB server. A calm one costs a few small queries; lock tables are read only if someone waits."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import QueryError
from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.mysql.activity import Activity
from poolwatch.databases.mysql.addresses import server_addresses
from poolwatch.databases.mysql.capabilities import Capabilities, is_mariadb, probe, right_to_cancel
from poolwatch.databases.mysql.census import KINDS, Census, read_census
from poolwatch.databases.mysql.connection import Connection, connect
from poolwatch.databases.mysql.innodb import MAX_ROW_WAITERS, InnoDB, Transactions, read_transaction_events
from poolwatch.databases.mysql.lock_info import read_inferred_waits
from poolwatch.databases.mysql.metadata_locks import read_metadata_waits
from poolwatch.databases.mysql.open_tables import read_open_table_waits
from poolwatch.databases.mysql.sessions import SessionStates
from poolwatch.databases.mysql.status import read_lock_errors, read_status
from poolwatch.databases.mysql.task_tables import read_task_table
from poolwatch.databases.mysql.waits import WaitClock, merge_waits
from poolwatch.databases.statements import count_by_table, oldest_ddl_seconds
from poolwatch.databases.target import Target, TaskTable
from poolwatch.model.database import DatabaseSnapshot, Dialect, LockKind, Locks, LockWait, Source, TaskTableSample

STATEMENT_SECONDS = 2
PROBE_SECONDS = 60.0
EARLY_PROBE_SECONDS = 5.0  # After a failure or an unexplained wait, since a grant or an instrument may have changed.

_MYSQL = Dialect("mysql", "KILL QUERY <id>", "KILL <id>", "XA RECOVER", "XA ROLLBACK '<xid>'")
_MARIADB = replace(_MYSQL, engine="mariadb")

# A server's own defaults could otherwise cut a result short, change how a query parses, or shift every age.
_SESSION = """SET SESSION sql_mode = '', time_zone = 'SYSTEM', group_concat_max_len = 16777216, sql_big_selects = 1,
    sql_select_limit = 18446744073709551615, max_sort_length = 1024, lock_wait_timeout = 1"""
# The client's own timeout would leave the statement running. Each server knows one of these, in its own unit.
_TIME_LIMITS = {"max_execution_time": STATEMENT_SECONDS * 1000, "max_statement_time": STATEMENT_SECONDS}
_UNKNOWN_VARIABLE = 1193


def open_reader(target: Target) -> "MySQLReader":
    connection = connect(target)
    try:
        connection.query(_SESSION)
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY")
        for variable, limit in _TIME_LIMITS.items():
            try:
                connection.query(f"SET SESSION {variable} = {limit}")
            except QueryError as error:
                if error.code != _UNKNOWN_VARIABLE:
                    raise
    except BaseException:
        connection.close()
        raise
    return MySQLReader(target, connection)


class MySQLReader:
    def __init__(self, target: Target, connection: Connection) -> None:
        self._target = target
        self._connection = connection
        self._collectors = Collectors(target.name)
        self._innodb = InnoDB(connection)
        self._clock = WaitClock()
        self._capabilities: Capabilities | None = None
        self._identity: dict[str, Any] = {}
        self._probed_at = 0.0
        self._probe_after = PROBE_SECONDS

    def snapshot(self, *, detail: bool = False) -> DatabaseSnapshot:
        connection, run = self._connection, self._collectors.run
        if not self._capabilities or monotonic() - self._probed_at > self._probe_after:
            run("capabilities", self._probe)
        can = self._capabilities
        fields: dict[str, Any] = run("status", lambda: read_status(connection, can)) or {}
        row_waiters = fields.pop("row_waiters", None)
        if can and (can.threads or can.process):
            fields |= self._read_sessions(can, row_waiters, detail)
        if can and (source := can.lock_errors):
            fields |= run("lock_errors", lambda: read_lock_errors(connection, source)) or {}
        locks = _with_row_count(fields.pop("locks", Locks()), row_waiters)
        runs = self._collectors.finish()
        if not all(one.success for one in runs) or any(not wait.blockers for wait in locks.waits):
            self._probe_after = EARLY_PROBE_SECONDS
        return DatabaseSnapshot(self._target.name, collectors=runs, locks=locks, **self._identity, **fields)

    def task_table(self, table: TaskTable) -> TaskTableSample:
        return read_task_table(self._connection, table)

    def cancel(self, session_id: int) -> None:
        self._connection.query(_MYSQL.cancel_statement(session_id))

    def right_to_cancel(self) -> Source:
        return right_to_cancel(self._connection)

    def close(self) -> None:
        self._connection.close()

    def _probe(self) -> None:
        self._capabilities = can = probe(self._connection)
        self._probed_at, self._probe_after = monotonic(), PROBE_SECONDS
        self._identity = {
            "dialect": _MARIADB if is_mariadb(can.variables) else _MYSQL,
            "version": can.variables["version"],
            "addresses": server_addresses(self._connection.peer_address, can.variables),
            "sources": can.sources,
        }

    def _read_sessions(self, can: Capabilities, row_waiters: int | None, detail: bool) -> dict[str, Any]:
        run, target = self._collectors.run, self._target
        looked_at = monotonic()
        census = run("sessions", lambda: read_census(self._connection, threads=can.threads))
        if census is None:
            return {}
        activity = Activity(self._connection, can, census, whole=bool(target.core_tables))
        transactions, row_waits = self._read_innodb(can, census, row_waiters)
        waits = merge_waits([*self._read_locks(can, census, activity, transactions), *(row_waits or ())], census)

        slow = census.running_longer_than(target.slow_query_seconds)
        blockers = set().union(*(wait.blockers for wait in waits))
        wanted = (
            set(census.group_of) if detail else blockers.union(census.maybe_ddl, slow if target.core_tables else ())
        )
        # On a scrape, nothing is made of an idle session's last statement.
        statements = run(
            "statements", lambda: activity.read([one for one in wanted if detail or not census.is_idle(one)])
        )
        states = SessionStates(census, waits, transactions)
        sessions = states.describe(wanted | blockers, statements or {})
        locks = locks_from(self._clock.with_ages(waits, census, looked_at, monotonic()), KINDS)
        if row_waiters != 0 and not row_waits:
            # Any busy holder may itself be in the unread queue for a row, and so be a victim.
            certain = {one.id for one in sessions.values() if one.state != "active" or one.kind == "ddl"}
            locks = replace(locks, roots=tuple(root for root in locks.roots if root.session_id in certain))

        fields = {"locks": locks, "sessions": sessions, "slow_queries_running": len(slow), **states.figures()}
        if statements is not None:
            running = ((statements[one].text, statements[one].schema) for one in statements.keys() & slow)
            fields["core_table_slow_queries_running"] = count_by_table(running, target.core_tables)
            fields["oldest_ddl_seconds"] = oldest_ddl_seconds(sessions.values())
        return fields

    def _read_innodb(
        self, can: Capabilities, census: Census, row_waiters: int | None
    ) -> tuple[Transactions | None, list[LockWait] | None]:
        run, innodb = self._collectors.run, self._innodb
        skip = ""
        if row_waiters is None:
            skip = "the number of row-lock waiters, which sets its cost, is unknown"
        elif row_waiters > MAX_ROW_WAITERS:
            skip = f"{row_waiters} sessions wait for rows; above {MAX_ROW_WAITERS} this read would stall writes"
        elif row_waiters:
            innodb.wait_until_fresh()
        transactions = row_waits = None
        if can.transaction_events and (skip or not can.process):
            transactions = run("transactions", lambda: read_transaction_events(self._connection, census), costly=True)
        elif can.process:
            transactions = run("transactions", innodb.transactions, costly=True, skip=skip)
        if source := can.row_locks:
            row_waits = run(
                "row_locks", lambda: innodb.row_waits(source, census) if row_waiters else [], costly=True, skip=skip
            )
        return transactions, row_waits

    def _read_locks(
        self, can: Capabilities, census: Census, activity: Activity, transactions: Transactions | None
    ) -> Sequence[LockWait]:
        connection, run = self._connection, self._collectors.run

        def metadata_waits() -> list[LockWait]:
            if not census.anyone_waits_for("metadata", "global", "user"):
                return []
            if can.metadata_locks == "plugin":
                return read_inferred_waits(connection, census, activity)
            prepared = transactions.prepared if transactions else None
            can_tell = can.transaction_events and can.statement_events
            return read_metadata_waits(connection, census, prepared=prepared if can_tell else 0)

        waits: list[LockWait] = []
        if can.metadata_locks:
            waits += run("metadata_locks", metadata_waits, costly=True) or ()
        if can.table_handles:
            waits += run("open_tables", lambda: read_open_table_waits(connection, census, activity), costly=True) or ()
        return waits


def _with_row_count(locks: Locks, row_waiters: int | None) -> Locks:
    """The server's counter is exact even where the waits themselves are too costly to read."""
    if row_waiters is None:
        return locks
    ages = [wait.oldest_seconds for wait in locks.waits if wait.kind == "row"]
    oldest: dict[LockKind, float] = {"row": max(ages, default=0.0)} if ages or not row_waiters else {}
    return replace(
        locks,
        waiters={**locks.waiters, "row": row_waiters},
        oldest_wait_seconds={**locks.oldest_wait_seconds, **oldest},
    )
