"""A database server at one instant. None, or a missing key, means "cannot see" and never zero."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from poolwatch.model.application import ConnectionPoolSnapshot

# "recovery" is a standby's replay, waiting for queries that need what it would remove.
LockKind = Literal["metadata", "row", "global", "flush", "table", "user", "recovery"]
# "replaying" is a standby's own process, which holds the locks that sessions hold on the primary.
SessionState = Literal["active", "waiting", "idle", "idle_in_transaction", "prepared", "replaying", "unknown"]
ServerRole = Literal["primary", "replica", "pooler"]
DownReason = Literal["refused", "full", "login", "tls", "timeout", "error"]
# "lock" is a statement that exists to take one, such as LOCK TABLES or FLUSH TABLES.
StatementKind = Literal["ddl", "lock", "select", "other"]
# What cancelling a session's statement undoes. A "transaction" may hold earlier writes.
CancelScope = Literal["statement", "empty_transaction", "transaction"]
TaskPhase = Literal["pending", "working"]

PREPARED = 0  # The session id that stands for prepared transactions, which belong to no session.


class Cost(IntEnum):
    """The worst that a remedy can do, from the least to the most."""

    NONE = 0
    UNVERIFIED = 1  # Harmless, unless a stored program runs the statement, which the server does not show.
    EMPTY_TRANSACTION = 2
    ROLLBACK = 3
    BACKUP = 4
    HALF_DONE = 5
    DAMAGE = 6


@dataclass(frozen=True, slots=True)
class Form:
    """A kind of statement, and what cancelling it costs when it stands alone."""

    name: str
    cost: Cost
    harm: str = ""  # The cost, in words.
    cleanup: str = ""
    only_while_waiting: bool = False  # Once it has its metadata locks, its cost is unknown.


UNKNOWN_FORM = Form("statement", Cost.HALF_DONE, "It may leave work half done.")


@dataclass(frozen=True, slots=True)
class Dialect:
    """The engine's own words for each remedy, with <id> in place of a session's id."""

    engine: str
    cancel: str  # Stops a statement, and keeps its session.
    terminate: str  # Ends a session, which rolls back its transaction.
    list_prepared: str  # Finds prepared transactions, which have no session to end.
    roll_back_prepared: str


@dataclass(frozen=True, slots=True)
class Session:
    id: int
    user: str
    state: SessionState
    seconds: float | None = None  # In the current statement, or idle.
    statement: str = ""  # Without literals.
    kind: StatementKind = "other"
    system: bool = False  # The server's own, or replication's.
    table: tuple[str, str] = ("", "")  # The schema and table that a DDL statement names first.
    schema: str = ""  # The default for names in its statement.
    # Known of every client when detail was asked for, and otherwise only of sessions that a remedy could name.
    program: str = ""  # As the client names itself.
    host: str = ""
    client_port: int = 0  # 0 on a Unix socket.
    # The rest may be known only of sessions that a remedy could name. The defaults prove nothing harmless.
    form: Form = UNKNOWN_FORM
    top_level: bool | None = None  # Whether the client sent the statement, rather than a stored program running it.
    cancel_aborts: CancelScope = "statement"
    is_backup: bool = False
    rows_changed: int | None = None  # By its open transaction.

    @property
    def takes_strong_lock(self) -> bool:
        """Others queue behind such a statement even while it waits, and go on if it is cancelled."""
        return self.kind in ("ddl", "lock")


@dataclass(frozen=True, slots=True)
class LockWait:
    """Sessions that wait for one object behind the same blockers. Each waiting session is in exactly one."""

    kind: LockKind
    schema: str  # Empty when the lock has none, or it is unknown; so too the table.
    table: str
    sessions: tuple[int, ...]
    oldest_seconds: float
    blockers: tuple[int, ...] = ()  # Direct and certain; empty when unknown.
    suspects: tuple[int, ...] = ()  # Where the blockers are unknown, those that could be.
    turnover: float | None = None  # Of a hot row, the waiters served a second. It has no blocker to name.


class Transaction(NamedTuple):
    id: int | None  # Tells it from its session's next one.
    queued_seconds: float  # Its whole wait for a row, which the server may time afresh behind each holder.


@dataclass(frozen=True, slots=True)
class RootBlocker:
    """The head of a chain, with the object through which it holds others up."""

    session_id: int
    kind: LockKind
    schema: str
    table: str
    waiters: frozenset[int]  # Held up directly or not. Roots may share waiters.


@dataclass(frozen=True, slots=True)
class Locks:
    # A count for every kind that the engine has, even where `waits` is too costly to read. Empty if any is unseen.
    waiters: Mapping[LockKind, int] = field(default_factory=dict)
    oldest_wait_seconds: Mapping[LockKind, float] = field(default_factory=dict)
    waits: tuple[LockWait, ...] = ()
    roots: tuple[RootBlocker, ...] = ()
    partial_waiters: Mapping[LockKind, int] = field(default_factory=dict)  # In its place, the kinds that are seen.
    transactions: Mapping[int, Transaction] = field(default_factory=dict)  # By session, of those in row waits.
    deadlocked: frozenset[int] = frozenset()  # In a cycle of row waits, which the server has yet to break.

    @property
    def by_kind(self) -> Mapping[LockKind, int]:
        """Each count that is known. Their sum may leave waiters out."""
        return self.waiters or self.partial_waiters


@dataclass(frozen=True, slots=True)
class LockErrors:
    deadlocks: int
    timeouts: int
    seconds: float  # In which they came.


@dataclass(frozen=True, slots=True)
class Source:
    """Something that the account can or cannot see."""

    name: str
    shows: str
    available: bool
    fix: str = ""  # The statement or setting that makes it available.


@dataclass(frozen=True, slots=True)
class CollectorRun:
    name: str
    success: bool
    seconds: float
    skipped: bool = False  # Left out to spare the server.
    detail: str = ""  # Why it failed or was skipped.


@dataclass(frozen=True, slots=True)
class TaskStatus:
    status: str
    phase: TaskPhase
    rows: int
    oldest_seconds: float | None  # When the sample was taken. 0 with no rows; None if no row has a time.


@dataclass(frozen=True, slots=True)
class TaskTableSample:
    table: str
    taken_at: float  # time.monotonic()
    statuses: tuple[TaskStatus, ...]


@dataclass(frozen=True, slots=True)
class Down:
    reason: DownReason
    detail: str


@dataclass(frozen=True, slots=True)
class DatabaseSnapshot:
    target: str
    down: Down | None = None
    dialect: Dialect | None = None
    version: str = ""
    addresses: frozenset[str] = frozenset()  # Where clients reach this server, as in ServerSession.address.
    sources: tuple[Source, ...] = ()
    collectors: tuple[CollectorRun, ...] = ()
    idle_error_seconds: float = 0.0  # By how much an idle blocker's age may be overstated.

    role: ServerRole | None = None
    read_only: bool | None = None
    seconds_since_writable: float | None = None  # If it is read-only, and was once seen not to be.
    appliers: frozenset[int] = frozenset()  # The sessions that apply a primary's changes.
    primary: str = ""  # A standby's, as host:port.

    # A pooler's. In detail, each connection in use is a checkout, dated `read_at`: the pooler does not time them.
    pools: tuple[ConnectionPoolSnapshot, ...] = ()
    paused_pools: frozenset[str] = frozenset()
    read_at: float = 0.0  # time.monotonic()

    connections: int | None = None
    connections_max: int | None = None
    connections_refused: int | None = None
    connections_aborted: int | None = None
    threads_running: int | None = None
    thread_pool_threads: int | None = None
    thread_pool_idle_threads: int | None = None
    thread_pool_max_threads: int | None = None
    deadlocks: int | None = None
    lock_wait_timeouts: int | None = None
    recent_lock_errors: LockErrors | None = None  # Of about the last minute.

    session_counts: Mapping[tuple[str, SessionState], int] | None = None  # By user and state.
    # At least every root, every blocker that a wait names, and every DDL. The rest only when detail was asked for.
    sessions: Mapping[int, Session] = field(default_factory=dict)
    locks: Locks = field(default_factory=Locks)

    oldest_transaction_seconds: float | None = None
    oldest_idle_transaction_seconds: float | None = None
    oldest_ddl_seconds: float | None = None
    slow_queries: int | None = None
    slow_queries_running: int | None = None
    core_table_slow_queries_running: Mapping[tuple[str, str], int] = field(default_factory=dict)  # By schema, table.
    task_tables: tuple[TaskTableSample, ...] = ()

    @property
    def replication_waits(self) -> list[LockWait]:
        return [wait for wait in self.locks.waits if not self.appliers.isdisjoint(wait.sessions)]
