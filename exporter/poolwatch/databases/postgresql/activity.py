"""What chosen sessions are doing."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

from poolwatch.databases.postgresql.connection import Connection
from poolwatch.databases.postgresql.forms import form_of
from poolwatch.databases.postgresql.summary import AWAITED, IS_SYSTEM, USER, Prepared, state_of
from poolwatch.databases.redaction import CUT, POSTGRESQL, redact
from poolwatch.databases.statements import kind_of, share_of_budget, with_statement
from poolwatch.model.database import PREPARED, CancelScope, Session, Transaction

# When a statement began, in microseconds. With the process id, it tells that statement from every other.
STARTED = "(extract(epoch FROM query_start) * 1e6)::bigint"

_PROCESSES = f"""
SELECT pid, {USER}, state, {AWAITED}, {IS_SYSTEM},
    date_part('epoch', now() - CASE WHEN state = 'active' THEN query_start ELSE state_change END),
    CASE WHEN state IS NULL THEN '' ELSE query END,
    octet_length(query) >= (SELECT pg_size_bytes(current_setting('track_activity_query_size')) - 4),
    xact_start = query_start, backend_xid IS NOT NULL, {STARTED},
    CASE WHEN backend_type <> 'client backend' THEN backend_type ELSE application_name END, host(client_addr),
    greatest(client_port, 0)
FROM unnest('{{{{{{pids}}}}}}'::int[]) AS wanted, pg_stat_get_activity(wanted) WHERE pid <> pg_backend_pid()
"""
# A role that cannot see when a transaction began can still see its number. A wait starts afresh behind each holder.
_TRANSACTIONS = """
SELECT pid, coalesce((extract(epoch FROM xact_start) * 1e6)::bigint, backend_xid::text::bigint),
    date_part('epoch', now() - query_start)
FROM pg_stat_get_activity(NULL) WHERE pid = ANY ('{{{pids}}}')
    AND (xact_start IS NULL OR xact_start < now() - make_interval(secs => {seconds}))
"""
_MAX_ASKED_BY_ID = 100  # The server goes through all sessions to find each one. NULL asks for all at once.
_BACKUP_PROGRAMS = re.compile(r"pg_dump|pg_basebackup|pgbackrest|barman|wal-g", re.IGNORECASE)
_STATEMENTS = re.compile(r"""(?>(?:"[^"]*+"|[^;"])+)""")


class Process(NamedTuple):
    pid: int
    user: str
    state: str | None
    awaited: str | None
    system: bool
    seconds: float | None
    query: str  # With its literals, and perhaps several statements.
    is_cut: bool
    began_transaction: bool
    has_xid: bool
    started: int | None
    program: str | None
    host: str | None
    port: int

    @property
    def statement(self) -> str:
        return redact(self.query, POSTGRESQL, is_cut=self.is_cut)

    def cut_to(self, length: int) -> "Process":
        return self if len(self.query) <= length else self._replace(query=self.query[:length], is_cut=True)


def read_processes(connection: Connection, pids: Collection[int] | None, key: Collection[int]) -> dict[int, Process]:
    """At least these, but for any that have left. None is everyone. The `key` ones have a budget of their own."""
    if pids is not None and not pids:
        return {}
    asked = "NULL" if pids is None or len(pids) > _MAX_ASKED_BY_ID else ",".join(map(str, pids))
    rows = connection.query(_PROCESSES.format(pids=asked))
    return {row[0]: Process._make(row).cut_to(share_of_budget(len(key if row[0] in key else rows))) for row in rows}


def read_transactions(connection: Connection, pids: Collection[int], since: float) -> dict[int, Transaction]:
    """Only those open `since` the locks were read. A later one is not the one that held or wanted them."""
    rows = connection.query(_TRANSACTIONS.format(pids=",".join(map(str, pids)), seconds=monotonic() - since))
    return {pid: Transaction(identity, max(seconds or 0.0, 0.0)) for pid, identity, seconds in rows}


def prepared_session(prepared: Sequence[Prepared]) -> Session:
    """Their locks all bear the same id, so an owner is named only where there is no other."""
    owners = {one.owner for one in prepared}
    return Session(PREPARED, owners.pop() if len(owners) == 1 else "", "prepared", max(one.seconds for one in prepared))


def session_of(process: Process, *, waits: bool, wants_strong_lock: bool, holds_no_work: bool, judged: bool) -> Session:
    """`judged` is whether a remedy could name it. The other flags are what pg_locks adds, which any role may read."""
    text = process.statement
    statements = [one.strip() for one in _STATEMENTS.findall(text) if not one.isspace()]
    # Of several statements sent at once, the server does not say which is running.
    main = next((one for one in statements if kind_of(one) == "ddl"), text)
    state = state_of(process.state, process.awaited)
    seconds = None if process.seconds is None else max(process.seconds, 0.0)
    if state == "unknown" and (waits or (process.system and process.program == "startup")):
        state = "waiting" if waits else "replaying"
    session = with_statement(Session(process.pid, process.user, state, seconds, system=process.system), main)
    still_waits = waits and session.state == "waiting"
    # Such as a DO block, or a function that truncates.
    kind = "lock" if still_waits and wants_strong_lock and session.kind != "ddl" else session.kind
    scope: CancelScope = "transaction"
    # A SELECT that has written did so through a view or an operator.
    wrote_unseen = session.kind == "select" and process.has_xid
    if process.began_transaction and len(statements) == 1 and not text.endswith(CUT) and not wrote_unseen:
        scope = "statement"
    elif not process.has_xid or (still_waits and holds_no_work):
        scope = "empty_transaction"
    return replace(
        session,
        kind=kind,
        form=form_of(statements, process.program or "") if judged and state in ("active", "waiting") else session.form,
        top_level=True,  # The server shows what the client sent, and never a statement inside it.
        cancel_aborts=scope,
        program=process.program or "",
        host=process.host or "",
        client_port=process.port,
        is_backup=bool(_BACKUP_PROGRAMS.match(process.program or "")),
        rows_changed=0 if state not in ("unknown", "replaying") and not process.has_xid else None,
    )
