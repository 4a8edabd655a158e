"""One snapshot of a PostgreSQL server, from collectors that each fail alone."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from time import monotonic

from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import QueryError, UnreachableError
from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.postgresql import activity, locks, server
from poolwatch.databases.postgresql.activity import Process
from poolwatch.databases.postgresql.connection import THROUGH_POOLER, Connection, connect
from poolwatch.databases.postgresql.standby import Standby
from poolwatch.databases.postgresql.summary import Prepared, SessionSummary, read_prepared
from poolwatch.databases.postgresql.table_names import TableNames
from poolwatch.databases.postgresql.task_tables import read_task_table
from poolwatch.databases.statements import Table, count_by_table, oldest_ddl_seconds
from poolwatch.databases.target import Target, TaskTable
from poolwatch.model.database import (
    PREPARED,
    DatabaseSnapshot,
    Dialect,
    LockKind,
    Locks,
    LockWait,
    Session,
    Source,
    TaskTableSample,
)

log = logging.getLogger(__name__)

OLDEST_VERSION = 14  # It added the time at which a wait began.
DIALECT = Dialect(
    engine="postgresql",
    cancel="SELECT pg_cancel_backend(<id>)",
    terminate="SELECT pg_terminate_backend(<id>)",
    list_prepared="SELECT * FROM pg_prepared_xacts",
    roll_back_prepared="ROLLBACK PREPARED '<gid>'",
)
_SPARE_CONNECTIONS = 3  # With fewer free, a visit to another database could turn a client away.
_CANCEL = "SELECT pg_cancel_backend(pid) FROM pg_stat_get_activity({pid}) WHERE state = 'active' AND {started} = {seen}"


class Collector:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.collectors = Collectors(target.name)
        self._address = ""
        self._table_names, self._deadlocks = TableNames(), server.DeadlockCounter()
        self._standby = Standby()
        self._started: dict[int, int | None] = {}  # The statements of the last snapshot.

    def connect(self) -> Connection:
        connection = connect(self._target)
        if refusal := _refusal(connection):
            connection.close()
            raise UnreachableError("error", refusal)
        if connection.may_be_pooled and not self._address:
            log.warning("%s: %s", self._target.name, THROUGH_POOLER)
        return connection

    def snapshot(self, connection: Connection, *, detail: bool = False) -> DatabaseSnapshot:
        try:
            return self._snapshot(connection, detail)
        except UnreachableError as error:
            if error.reason == "timeout" and connection.may_be_pooled:  # That is no proof that the server is down.
                raise UnreachableError("error", f"{error}. {THROUGH_POOLER}") from None
            raise

    def _snapshot(self, connection: Connection, detail: bool) -> DatabaseSnapshot:
        target, run = self._target, self.collectors.run
        if connection.peer_address != self._address:  # Another server has its own oids and counts.
            self._address = connection.peer_address
            self._table_names, self._deadlocks = TableNames(), server.DeadlockCounter()
        facts = run("server", lambda: server.read_server(connection, self._deadlocks))
        prepared = run("prepared_transactions", lambda: read_prepared(connection))
        summary = run("sessions", lambda: SessionSummary(connection, target.slow_query_seconds))
        db = DatabaseSnapshot(
            target.name,
            dialect=DIALECT,
            version=connection.version,
            # A pooler's clients know other process ids than the server's.
            addresses=frozenset([self._address] if not facts or facts.is_direct else []),
            role=facts.server_role if facts else None,
            read_only=facts.read_only if facts else None,
            sources=facts.sources(tracks_everyone=not (summary and summary.misses_some)) if facts else (),
            connections=summary.counts.total() + 1 if summary else None,
            connections_max=facts.connections_max if facts else None,
            deadlocks=facts.deadlocks if facts else None,
        )
        seen = {source.name for source in db.sources if source.available}
        is_nearly_full = bool(facts and facts.connections_max - (db.connections or 0) < _SPARE_CONNECTIONS)

        counts = locks.count_by_kind(summary.awaited) if summary and "sessions" in seen else {}
        locks_read_at = monotonic()
        table = self._read_locks(connection, counts, summary.leaders if summary else {})
        relations = table.relations() if table else {}
        no_visits = self._against_visits(is_nearly_full)
        run("table_names", lambda: self._table_names.look_up(connection, relations, no_visits=no_visits))

        is_standby = db.role == "replica" and "sessions" in seen
        replay = run("replay", lambda: self._standby.read(connection)) if is_standby else None
        conflicts = replay.conflicts if replay else ()

        slow = summary.slow if summary and target.core_tables else []
        wanted = {*(summary.maybe_ddl if summary else ()), *(table.blockers | table.wants_strong_lock if table else ())}
        wanted.update(*(wait.blockers + wait.suspects for wait in conflicts))
        asked = None if detail else wanted.union(slow, self._table_names.witnesses(relations))
        processes = run("statements", lambda: activity.read_processes(connection, asked, wanted))
        sessions = _sessions(processes or {}, wanted, prepared, table, detail=detail)
        self._started = {pid: one.started for pid, one in (processes or {}).items()}

        waits = [replace(wait, blockers=tuple(sessions.keys() & wait.blockers)) for wait in conflicts]
        if table:
            names = self._table_names.names(relations, processes or {})
            waits += (_with_table(one, sessions) for one in table.waits(names, sessions))
        if table or (counts and not any(counts.values())):
            found = locks_from(waits, (*locks.KINDS, "recovery") if replay else locks.KINDS)
        else:
            found = Locks(counts, {kind: 0.0 for kind, count in counts.items() if not count})
        if queued := {one for wait in waits if wait.kind == "row" for one in wait.sessions + wait.blockers}:
            transactions = run("transactions", lambda: activity.read_transactions(connection, queued, locks_read_at))
            # A root that itself waits is in a cycle, which stands until deadlock_timeout.
            waiting = {one for wait in waits if wait.kind == "row" for one in wait.sessions}
            cycle = frozenset(one.session_id for one in found.roots if one.kind == "row") & waiting
            found = replace(found, transactions=transactions or {}, deadlocked=cycle)
        if replay:
            db = replace(db, appliers=replay.appliers, primary=replay.primary)
        if summary and {"sessions", "activity"} <= seen:
            db = summary.with_counts(db, prepared)
            if processes is not None:
                by_table, oldest_ddl = self._by_core_table(slow, processes), oldest_ddl_seconds(sessions.values())
                db = replace(db, core_table_slow_queries_running=by_table, oldest_ddl_seconds=oldest_ddl)
        return replace(db, locks=found, sessions=sessions, collectors=self.collectors.finish())

    def task_table(self, connection: Connection, table: TaskTable) -> TaskTableSample:
        return read_task_table(connection, table)

    def right_to_cancel(self, connection: Connection) -> Source:
        return server.right_to_cancel(connection)

    def cancel(self, connection: Connection, session_id: int) -> None:
        """Only if it still runs the very statement that the last snapshot saw."""
        seen = self._started.get(session_id) or "NULL"
        if connection.query(_CANCEL.format(pid=session_id, started=activity.STARTED, seen=seen)) != [(True,)]:
            raise QueryError("the statement had already ended")

    def _read_locks(
        self, connection: Connection, counts: Mapping[LockKind, int], leaders: Mapping[int, int]
    ) -> locks.LockTable | None:
        """Reading pg_locks briefly stops all locking on the server, so it is left alone while nobody waits."""
        is_calm = bool(counts) and not any(counts.values())
        return self.collectors.run(
            "locks", lambda: None if is_calm else locks.LockTable(connection, leaders), costly=True
        )

    def _against_visits(self, is_nearly_full: bool) -> str:
        if self._target.task_tables:
            return "the second connection is kept for task tables"
        return "the server has no connection to spare" if is_nearly_full else ""

    def _by_core_table(self, slow: Sequence[int], processes: Mapping[int, Process]) -> dict[Table, int]:
        """Another session's search_path cannot be seen, so a name with no schema matches in every schema."""
        statements = [processes[pid].statement for pid in slow if pid in processes]
        counts: dict[Table, int] = {}
        for schema, tables in groupby(sorted(self._target.core_tables), itemgetter(0)):
            counts |= count_by_table(((one, schema) for one in statements), list(tables))
        return counts


def _refusal(connection: Connection) -> str:
    if connection.is_pgbouncer_console:
        return "this is PgBouncer's console, and not a server; write the URL with pgbouncer://"
    if (major := re.match(r"\d+", connection.version)) and int(major[0]) < OLDEST_VERSION:
        return f"this is PostgreSQL {connection.version}, and poolwatch reads {OLDEST_VERSION} and newer"
    return ""


def _sessions(
    processes: Mapping[int, Process],
    wanted: set[int],
    prepared: Sequence[Prepared] | None,
    table: locks.LockTable | None,
    *,
    detail: bool,
) -> dict[int, Session]:
    sessions = {PREPARED: activity.prepared_session(prepared)} if prepared else {}
    for pid, process in processes.items():
        waits = table is not None and pid in table.waiting
        if pid in wanted or (detail and (waits or not process.system)):
            sessions[pid] = activity.session_of(
                process,
                waits=waits,
                wants_strong_lock=table is not None and pid in table.wants_strong_lock,
                holds_no_work=table is not None and pid in table.holds_no_work,
                judged=pid in wanted or not waits,
            )
    return sessions


def _with_table(wait: LockWait, sessions: Mapping[int, Session]) -> LockWait:
    """A concurrent build waits for transactions, and only its statement says over which table."""
    if wait.table or wait.kind != "metadata" or len(wait.sessions) > 1:
        return wait
    session = sessions.get(wait.sessions[0])
    if not (session and session.table[1] and "CONCURRENTLY" in session.statement.upper()):
        return wait
    return replace(wait, schema=session.table[0], table=session.table[1])
