"""One snapshot of a PostgreSQL server, from collectors that each fail alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import QueryError
from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.postgresql import activity, locks, server
from poolwatch.databases.postgresql.activity import Prepared, Process
from poolwatch.databases.postgresql.connection import connect
from poolwatch.databases.postgresql.table_names import TableNames
from poolwatch.databases.postgresql.task_tables import read_task_table
from poolwatch.databases.statements import count_by_table, oldest_ddl_seconds
from poolwatch.databases.target import Target, TaskTable
from poolwatch.model.database import PREPARED, DatabaseSnapshot, Dialect, Locks, Session, Source, TaskTableSample

DIALECT = Dialect(
    engine="postgresql",
    cancel="SELECT pg_cancel_backend(<id>)",
    terminate="SELECT pg_terminate_backend(<id>)",
    list_prepared="SELECT * FROM pg_prepared_xacts",
    roll_back_prepared="ROLLBACK PREPARED '<gid>'",
)
_SPARE_CONNECTIONS = 3  # With fewer free, a visit to another database could turn a client away.
_CANCEL = f"""
SELECT pg_cancel_backend(pid) FROM pg_stat_activity
WHERE pid = {{pid}} AND state = 'active' AND {activity.STARTED} = {{started}}
"""


class PostgreSQLReader:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._connection = connect(target)
        self._collectors = Collectors(target.name)
        self._table_names = TableNames(self._connection)
        self._started: dict[int, int | None] = {}  # The statements of the last snapshot.

    def snapshot(self, *, detail: bool = False) -> DatabaseSnapshot:
        connection, run = self._connection, self._collectors.run
        db = DatabaseSnapshot(
            self._target.name,
            dialect=DIALECT,
            version=connection.version,
            addresses=frozenset([connection.peer_address]),
        )
        if facts := run("server", lambda: server.read_server(connection, self._target.name)):
            db = replace(db, sources=facts.sources, connections_max=facts.connections_max, deadlocks=facts.deadlocks)
        prepared = run("prepared_transactions", lambda: activity.read_prepared(connection))
        processes = run("sessions", lambda: activity.read_processes(connection, detail=detail)) or {}
        if processes:
            db = replace(db, connections=sum(not one.system for one in processes.values()))
            processes.pop(connection.session_id, None)
        if any(one.is_untracked and not one.system for one in processes.values()):  # It can be set for one role.
            db = replace(
                db,
                sources=tuple(replace(one, available=False) if one.name == "activity" else one for one in db.sources),
            )
        seen = {source.name for source in db.sources if source.available and processes}

        found, table = self._locks(db, processes, bool(prepared), sees_waits="sessions" in seen)
        sessions = _sessions(processes, prepared or [], found, table, detail=detail)
        self._started = {pid: processes[pid].started for pid in sessions.keys() - {PREPARED}}
        db = replace(db, locks=found, sessions=sessions)
        if {"sessions", "activity"} <= seen:
            db = self._with_work(db, [one for one in processes.values() if not one.system], prepared)
        return replace(db, collectors=self._collectors.finish())

    def task_table(self, table: TaskTable) -> TaskTableSample:
        return read_task_table(self._connection, table)

    def right_to_cancel(self) -> Source:
        return server.right_to_cancel(self._connection)

    def cancel(self, session_id: int) -> None:
        """Only if it still runs the very statement that the last snapshot saw."""
        started = self._started.get(session_id) or "NULL"
        if self._connection.query(_CANCEL.format(pid=int(session_id), started=started)) != [(True,)]:
            raise QueryError("the statement had already ended")

    def close(self) -> None:
        self._connection.close()

    def _locks(
        self, db: DatabaseSnapshot, processes: Mapping[int, Process], any_prepared: bool, *, sees_waits: bool
    ) -> tuple[Locks, locks.LockTable | None]:
        """Reading pg_locks briefly stops all locking on the server, so it is left alone while nobody waits."""
        run = self._collectors.run
        counts = locks.count_waiters(processes.values()) if sees_waits else {}
        if counts and not any(counts.values()):
            return run("locks", lambda: locks_from([], locks.KINDS)) or Locks(), None
        table = run("locks", lambda: locks.LockTable(self._connection, processes), costly=True)
        if table is None:
            return Locks(counts), None
        if relations := table.relations():
            run("table_names", lambda: self._table_names.look_up(relations, no_visits=self._against_visits(db)))
        names = self._table_names.names(relations, processes)
        waits = table.waits(names, lambda pid: pid in processes or (pid == PREPARED and any_prepared))
        return locks_from(list(waits), locks.KINDS), table

    def _against_visits(self, db: DatabaseSnapshot) -> str:
        if self._target.task_tables:
            return "the second connection is the task tables'"
        if db.connections and db.connections_max and db.connections_max - db.connections < _SPARE_CONNECTIONS:
            return "the server has no connection to spare"
        return ""

    def _with_work(
        self, db: DatabaseSnapshot, clients: Sequence[Process], prepared: Sequence[Prepared] | None
    ) -> DatabaseSnapshot:
        running = [one for one in clients if one.state in ("active", "waiting")]
        slow = [one for one in running if (one.seconds or 0) > self._target.slow_query_seconds]
        statements = [one.statement for one in slow] if self._target.core_tables else []
        db = replace(
            db,
            session_counts=activity.count_sessions(clients, prepared or ()),
            threads_running=len(running),
            oldest_ddl_seconds=oldest_ddl_seconds(db.sessions.values()),
            slow_queries_running=len(slow),
            # Another session's search_path cannot be seen, so a name with no schema matches in every schema.
            core_table_slow_queries_running={
                table: count_by_table(((one, table[0]) for one in statements), [table])[table]
                for table in self._target.core_tables
            },
        )
        if prepared is None:
            return db
        idle = [one.transaction_seconds or 0.0 for one in clients if one.state == "idle_in_transaction"]
        oldest_idle = max([0.0, *idle, *(one.seconds for one in prepared)])
        oldest = max([oldest_idle, *(one.transaction_seconds or 0.0 for one in running)])
        return replace(db, oldest_transaction_seconds=oldest, oldest_idle_transaction_seconds=oldest_idle)


def _sessions(
    processes: Mapping[int, Process],
    prepared: Sequence[Prepared],
    found: Locks,
    table: locks.LockTable | None,
    *,
    detail: bool,
) -> dict[int, Session]:
    strong = table.wants_strong_lock if table else set()
    waiting = table.waiting if table else set()
    named = strong.union(*(wait.blockers for wait in found.waits))
    sessions = {PREPARED: activity.prepared_session(prepared)} if prepared else {}
    for pid, process in processes.items():
        if pid in named or (detail and pid in waiting) or (not process.system and (detail or process.may_be_ddl)):
            sessions[pid] = activity.session_of(
                process._replace(state="waiting") if pid in waiting else process,
                wants_strong_lock=pid in strong,
                holds_no_work=table is not None and table.holds_no_work(pid),
            )
    return sessions


def open_reader(target: Target) -> PostgreSQLReader:
    return PostgreSQLReader(target)
