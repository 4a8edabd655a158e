"""The server's processes, from pg_stat_activity, and its prepared transactions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from poolwatch.databases.postgresql.connection import Connection
from poolwatch.databases.redaction import CUT, POSTGRESQL, redact
from poolwatch.databases.statements import kind_of, session_running
from poolwatch.model.database import PREPARED, CancelScope, Session, SessionState

# When a statement began, in microseconds. With the process id, it tells that statement from every other.
STARTED = "(extract(epoch FROM query_start) * 1e6)::bigint"

# Without pg_read_all_stats the type is hidden too, but of the server's own processes few have a role and a database.
_ACTIVITY = f"""
SELECT pid, coalesce(usename, ''),
    CASE WHEN wait_event_type = 'Lock' THEN 'waiting'
        WHEN state IN ('active', 'fastpath function call', 'starting') THEN 'active'
        WHEN state = 'idle' THEN 'idle'
        WHEN state LIKE 'idle in transaction%' THEN 'idle_in_transaction'
        ELSE 'unknown' END,
    coalesce(backend_type <> 'client backend', usesysid IS NULL OR datid IS NULL),
    CASE WHEN backend_type = 'parallel worker' THEN leader_pid END,
    CASE WHEN wait_event_type = 'Lock' THEN wait_event END,
    date_part('epoch', now() - CASE WHEN state = 'active' THEN query_start ELSE state_change END),
    date_part('epoch', now() - xact_start),
    CASE WHEN state = 'active' OR (state IS NOT NULL AND {{detail}}) THEN query ELSE '' END,
    octet_length(query) >= (SELECT pg_size_bytes(current_setting('track_activity_query_size')) - 4),
    xact_start = query_start, backend_xid IS NOT NULL, {STARTED}, coalesce(state = 'disabled', false)
FROM pg_stat_activity
"""
_PREPARED = "SELECT coalesce(owner, ''), date_part('epoch', now() - prepared) FROM pg_prepared_xacts ORDER BY prepared"
_ORDINARY = re.compile(r"\s*+(?:SELECT|INSERT|UPDATE|DELETE)\b[^;]*+;?\s*+\Z", re.IGNORECASE)
_STATEMENTS = re.compile(r"""(?:"[^"]*+"|[^;"])++""")


class Process(NamedTuple):
    pid: int
    user: str
    state: SessionState
    system: bool
    leader: int | None  # Of a parallel worker.
    awaited: str | None  # The type of lock that it waits for.
    seconds: float | None
    transaction_seconds: float | None
    query: str  # With its literals, and perhaps several statements.
    is_cut: bool
    began_transaction: bool
    has_xid: bool
    started: int | None
    is_untracked: bool  # track_activities is off for it.

    @property
    def may_be_ddl(self) -> bool:
        """A quick test that spares most statements the redaction."""
        return bool(self.query) and not _ORDINARY.match(self.query)

    @property
    def statement(self) -> str:
        text = redact(self.query, POSTGRESQL)
        return text + CUT if self.is_cut and text and not text.endswith(CUT) else text


class Prepared(NamedTuple):
    owner: str
    seconds: float


def read_processes(connection: Connection, *, detail: bool) -> dict[int, Process]:
    return {row[0]: Process._make(row) for row in connection.query(_ACTIVITY.format(detail=detail))}


def read_prepared(connection: Connection) -> list[Prepared]:
    """The oldest first."""
    return list(map(Prepared._make, connection.query(_PREPARED)))


def count_sessions(clients: Sequence[Process], prepared: Sequence[Prepared]) -> Counter[tuple[str, SessionState]]:
    counts = Counter((one.user, one.state) for one in clients)
    counts.update((one.owner, "prepared") for one in prepared)
    return counts


def prepared_session(prepared: Sequence[Prepared]) -> Session:
    """Their locks all bear the same id, so an owner is named only where there is no other."""
    owners = {one.owner for one in prepared}
    return Session(PREPARED, owners.pop() if len(owners) == 1 else "", "prepared", prepared[0].seconds)


def session_of(process: Process, *, wants_strong_lock: bool = False, holds_no_work: bool = False) -> Session:
    """The two flags are what pg_locks adds, for a session that waits."""
    text = process.statement
    statements = [one.strip() for one in _STATEMENTS.findall(text) if not one.isspace()]
    # Of several statements sent at once, the server does not say which is running.
    main = next((one for one in statements if kind_of(one) == "ddl"), text)
    seconds = None if process.seconds is None else max(process.seconds, 0.0)
    session = session_running(
        main, "", id=process.pid, user=process.user, state=process.state, seconds=seconds, system=process.system
    )
    # Such as a DO block, or a function that truncates.
    kind = "lock" if wants_strong_lock and session.kind != "ddl" else session.kind
    scope: CancelScope = "transaction"
    if process.began_transaction and len(statements) == 1 and not text.endswith(CUT):
        scope = "statement"
    elif holds_no_work or not process.has_xid:
        scope = "empty_transaction"
    return replace(session, kind=kind, cancel_aborts=scope)
