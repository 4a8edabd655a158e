"""Reads a MySQL or MariaDB server. A calm one costs a few small queries; lock tables are read only if someone waits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from math import inf
from time import monotonic

from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import QueryError
from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.mysql.activity import Activity
from poolwatch.databases.mysql.capabilities import (
    MYSQL,
    Capabilities,
    cancel_statement,
    is_mariadb,
    probe,
    right_to_cancel,
)
from poolwatch.databases.mysql.clients import Clients
from poolwatch.databases.mysql.connection import Connection, connect
from poolwatch.databases.mysql.details import Details
from poolwatch.databases.mysql.innodb import Transactions
from poolwatch.databases.mysql.lock_info import read_inferred_waits
from poolwatch.databases.mysql.metadata_locks import read_metadata_waits
from poolwatch.databases.mysql.open_tables import read_open_table_waits
from poolwatch.databases.mysql.row_locks import Reading, RowLocks
from poolwatch.databases.mysql.row_queues import RowQueues
from poolwatch.databases.mysql.sessions import SessionStates
from poolwatch.databases.mysql.status import with_lock_errors, with_status
from poolwatch.databases.mysql.summary import KINDS, SessionSummary, read_summary
from poolwatch.databases.mysql.task_tables import read_task_table
from poolwatch.databases.mysql.waits import WaitClock, merge_waits
from poolwatch.databases.statements import count_by_table, oldest_ddl_seconds
from poolwatch.databases.target import Target, TaskTable
from poolwatch.model.database import (
    PREPARED,
    DatabaseSnapshot,
    LockKind,
    Locks,
    LockWait,
    Session,
    Source,
    TaskTableSample,
)

STATEMENT_SECONDS = 2
PROBE_SECONDS = 60.0
EARLY_PROBE_SECONDS = 5.0  # After a failure or an unexplained wait, since a grant or an instrument may have changed.
_MAX_RUNNING_DETAILED = 100

# A server's own defaults could otherwise cut a result short, change how a query parses, or shift every age.
_SESSION = """SET SESSION sql_mode = '', time_zone = 'SYSTEM', group_concat_max_len = 16777216, sql_big_selects = 1,
    sql_select_limit = 18446744073709551615, max_sort_length = 1024, lock_wait_timeout = 1"""
# The client's own timeout would leave the statement running. Each server knows one of these, in its own unit.
_TIME_LIMITS = {"max_execution_time": STATEMENT_SECONDS * 1000, "max_statement_time": STATEMENT_SECONDS}
_UNKNOWN_VARIABLE = 1193


class Collector:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.collectors = Collectors(target.name)
        self._row_locks = RowLocks(self.collectors)
        self._clock = WaitClock()
        self._connection: Connection | None = None  # The one that the capabilities were found on.
        self._capabilities: Capabilities | None = None
        self._details, self._clients = Details(), Clients()
        self._probed_at = 0.0
        self._probe_after = PROBE_SECONDS

    def connect(self) -> Connection:
        connection = connect(self._target)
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
        return connection

    def snapshot(self, connection: Connection, *, detail: bool = False) -> DatabaseSnapshot:
        run = self.collectors.run
        if connection is not self._connection:  # It may have other grants, or reach another server.
            self._connection, self._capabilities = connection, None
            self._details, self._clients = Details(), Clients()
        if not self._capabilities or monotonic() - self._probed_at > self._probe_after:
            run("capabilities", lambda: self._probe(connection))
        name, can = self._target.name, self._capabilities
        db = (
            DatabaseSnapshot(name, None, can.dialect, can.variables["version"], can.addresses, can.sources)
            if can
            else DatabaseSnapshot(name)
        )
        db = run("status", lambda: with_status(db, connection, can)) or db
        seen = self._with_sessions(db, connection, can, detail) if can and (can.threads or can.process) else None
        db = seen or replace(db, locks=_counted_only(db))
        if can and (source := can.lock_errors):
            db = run("lock_errors", lambda: with_lock_errors(db, connection, source)) or db
        runs = self.collectors.finish()
        if not all(one.success for one in runs) or any(not wait.blockers for wait in db.locks.waits):
            self._probe_after = EARLY_PROBE_SECONDS
        return replace(db, collectors=runs, locks=_whole_or_partial(db.locks))

    def task_table(self, connection: Connection, table: TaskTable) -> TaskTableSample:
        return read_task_table(connection, table)

    def cancel(self, connection: Connection, session_id: int) -> None:
        dialect = self._capabilities.dialect if self._capabilities else MYSQL
        connection.query(cancel_statement(connection, dialect).replace("<id>", str(session_id)))

    def right_to_cancel(self, connection: Connection) -> Source:
        return right_to_cancel(connection)

    def _probe(self, connection: Connection) -> None:
        self._capabilities = probe(connection)
        self._probed_at, self._probe_after = monotonic(), PROBE_SECONDS

    def _with_sessions(
        self, db: DatabaseSnapshot, connection: Connection, can: Capabilities, detail: bool
    ) -> DatabaseSnapshot | None:
        run, if_late, target = self.collectors.run, self.collectors.if_late, self._target
        looked_at = monotonic()
        summary = run("sessions", lambda: read_summary(connection, threads=can.threads))
        if summary is None:
            return None
        activity = Activity(connection, can, summary, whole=bool(target.core_tables))
        rows = self._row_locks.read(connection, can, summary, db.locks.waiters.get("row"))
        other_waits = self._read_locks(connection, can, summary, activity, rows.transactions)
        waits = merge_waits([*other_waits, *rows.queues.waits], summary)

        slow = summary.running_longer_than(target.slow_query_seconds)
        blockers = set().union(*(wait.blockers for wait in waits))
        key = blockers.union(summary.maybe_ddl)
        crowd = set(summary.group_of if detail else slow if target.core_tables else ()) - key
        holding_rows = set().union(*(wait.blockers for wait in rows.queues.waits))
        # On a scrape, an idle session's last statement matters only for how long it has kept a row since.
        asked = [one for one in key if detail or one in holding_rows or not summary.is_idle(one)]
        statements = run("statements", lambda: activity.read(asked))
        others = run("other_statements", lambda: activity.read(crowd), skip=if_late()) if crowd else {}
        states = SessionStates(summary, waits, rows.transactions)
        sessions = states.describe(key | crowd, activity.statements)
        subjects = [
            one
            for one in _remedy_subjects(sessions, blockers, detail)
            if one.id not in (PREPARED, connection.session_id)
        ]
        judged = run(
            "session_details", lambda: self._details.add_to(subjects, connection, can, summary), skip=if_late()
        )
        sessions |= judged or {}
        if detail:
            clients = run("clients", lambda: self._clients.add_to(sessions, connection, can, summary), skip=if_late())
            sessions |= clients or {}
        locks = locks_from(self._clock.with_ages(waits, summary, looked_at, monotonic()), KINDS)
        if rows.waiters != rows.queues.waiters:
            # Any busy holder may itself be in the unread queue for a row, and so be a victim.
            certain = {one.id for one in sessions.values() if one.state != "active" or one.kind == "ddl"}
            locks = replace(locks, roots=tuple(root for root in locks.roots if root.session_id in certain))

        running = ((one.text, one.schema) for one in map(activity.statements.get, slow) if one)
        has_statements = statements is not None and others is not None
        return replace(
            states.with_counts(db),
            role="replica" if can.has_primary or summary.appliers else "primary",
            appliers=summary.appliers,
            idle_error_seconds=_idle_error(can, summary, holding_rows - activity.timed),
            locks=_with_row_count(locks, rows),
            sessions=sessions,
            slow_queries_running=len(slow),
            core_table_slow_queries_running=count_by_table(running, target.core_tables) if has_statements else {},
            oldest_ddl_seconds=None if statements is None else oldest_ddl_seconds(sessions.values()),
        )

    def _read_locks(
        self,
        connection: Connection,
        can: Capabilities,
        summary: SessionSummary,
        activity: Activity,
        transactions: Transactions | None,
    ) -> Sequence[LockWait]:
        run = self.collectors.run

        def metadata_waits() -> list[LockWait]:
            if not summary.anyone_waits_for("metadata", "global", "user"):
                return []
            if can.metadata_locks == "plugin":
                return read_inferred_waits(connection, summary, activity)
            prepared = transactions.prepared if transactions else None
            can_tell = can.transaction_events and can.statement_events
            return read_metadata_waits(connection, summary, prepared=prepared if can_tell else 0)

        def waiting_statements(waiting: set[int]) -> None:
            activity.read(waiting.intersection(summary.maybe_ddl))  # First and whole, since they lead to the root.
            activity.read(waiting)

        waits: list[LockWait] = []
        if can.metadata_locks == "plugin" and (waiting := summary.waiting_for("metadata", "global", "user")):
            run("waiting_statements", lambda: waiting_statements(waiting))
        if can.metadata_locks:
            waits += run("metadata_locks", metadata_waits, costly=True) or ()
        if can.table_handles:
            waits += run("open_tables", lambda: read_open_table_waits(connection, summary, activity), costly=True) or ()
        return waits


def _idle_error(can: Capabilities, summary: SessionSummary, untimed: set[int]) -> float:
    """MariaDB's process list counts whole seconds. MySQL's also counts the last statement, and so its own wait."""
    if not any(one == PREPARED or summary.is_idle(one) for one in untimed):
        return 0
    return 1 if is_mariadb(can.variables) and PREPARED not in untimed else inf


def _remedy_subjects(sessions: Mapping[int, Session], blockers: set[int], detail: bool) -> list[Session]:
    """Blockers and waiting DDL; and in detail, for guard, the oldest running statements."""
    running = [one for one in sessions.values() if detail and one.state == "active" and one.kind in ("select", "ddl")]
    oldest = {one.id for one in nlargest(_MAX_RUNNING_DETAILED, running, key=lambda one: one.seconds or 0)}
    queued = {one.id for one in sessions.values() if one.state == "waiting" and one.takes_strong_lock}
    return [sessions[one] for one in blockers | queued | oldest]


def _with_row_count(locks: Locks, rows: Reading) -> Locks:
    """There is a count even where the waits themselves are too costly to read."""
    if rows.waiters is None:
        return locks
    ages = [wait.oldest_seconds for wait in locks.waits if wait.kind == "row"]
    oldest: dict[LockKind, float] = {"row": max(ages, default=0.0)} if ages or not rows.waiters else {}
    return replace(
        locks,
        waiters={**locks.waiters, "row": rows.waiters},
        oldest_wait_seconds={**locks.oldest_wait_seconds, **oldest},
        transactions=rows.queues.transactions,
    )


def _counted_only(db: DatabaseSnapshot) -> Locks:
    """With no list of sessions, the server's fuzzy count of row waiters can be checked only against those that run."""
    if db.threads_running is None:
        return db.locks
    waiters = min(db.locks.waiters["row"], max(db.threads_running - 1, 0))
    return _with_row_count(Locks(), Reading(None, RowQueues(), waiters))


def _whole_or_partial(locks: Locks) -> Locks:
    is_whole = locks.waiters.keys() == {*KINDS, "row"}
    return locks if is_whole else replace(locks, waiters={}, partial_waiters=locks.waiters)
