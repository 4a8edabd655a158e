"""What a remedy depends on: who a session is, its whole statement, and whether a stored program runs that.

These reads cost more for each session than the others, so they are only for the few that a remedy could name.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.activity import CANNOT_CONVERT, MAX_STATEMENT_LENGTH
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.databases.mysql.clients import host_and_port, read_programs
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.forms import form_of
from poolwatch.databases.mysql.summary import Group, SessionSummary
from poolwatch.databases.mysql.values import listed, text
from poolwatch.databases.redaction import CUT, MYSQL, redact
from poolwatch.databases.statements import share_of_budget, with_statement
from poolwatch.model.database import Session

# performance_schema cuts a statement at its first foreign byte without a sign, and has no event's definer.
_PROCESS_LIST = """SELECT ID, CAST(USER AS BINARY), CAST(HOST AS BINARY), CAST(LEFT(INFO, {length}) AS BINARY)
    FROM information_schema.PROCESSLIST WHERE ID IN ({ids})"""
# A stored program has a running event of its own, and one more for the statement that it is in.
_TOP_LEVEL = """
    SELECT THREAD_ID, COUNT(*) = 1 AND MAX(EVENT_NAME) NOT REGEXP '/(sp|scheduler)/|call_procedure|compound_sql',
        MAX(EVENT_ID)
    FROM performance_schema.events_statements_current WHERE END_EVENT_ID IS NULL AND THREAD_ID IN ({}) GROUP BY 1"""
_BACKUP_PROGRAMS = re.compile(r"mysql(?:dump|pump|backup)|mariadb-(?:dump|backup)|mydumper|(?:xtra|maria)backup")
# Where no program's name is kept, mysqldump and mydumper still sign their statements with these comments.
_BACKUP_STATEMENTS = re.compile(r"\ASELECT /\*!40001 SQL_NO_CACHE \*/|\ALOCK TABLES .* READ /\*!32311 LOCAL \*/")


class _Client(NamedTuple):
    user: str
    host: str
    program: str
    is_backup: bool
    statement: str  # Redacted. Empty if it is idle, or the process list did not show it.


class Details:
    """For one connection. The process list costs 5 ms with 1,000 sessions, so it is read once for each statement."""

    def __init__(self) -> None:
        self._clients: dict[tuple[int, int | None], _Client] = {}  # By session, and its statement's event or None.

    def add_to(
        self, sessions: Sequence[Session], connection: Connection, can: Capabilities, summary: SessionSummary
    ) -> dict[int, Session]:
        ids = {one.id for one in sessions}
        top_level, events = {}, {}
        if ids and can.stored_programs:
            threads = [thread for thread, session in summary.id_of_thread.items() if session in ids]
            for thread, alone, event in connection.query(_TOP_LEVEL.format(listed(threads))):
                top_level[summary.id_of_thread[thread]], events[summary.id_of_thread[thread]] = bool(alone), event
        # Without an event, nothing tells a busy session's statement from its last.
        keys = {one: (one, events.get(one)) for one in ids if one in events or summary.is_idle(one)}
        clients = {one: self._clients[key] for one, key in keys.items() if key in self._clients}
        clients |= _read_clients(connection, can, ids - clients.keys())
        self._clients = {key: clients[one] for one, key in keys.items() if clients[one].user}
        return {
            one.id: _detailed(one, summary.group_of[one.id], clients[one.id], top_level.get(one.id)) for one in sessions
        }


def _detailed(session: Session, group: Group, client: _Client, top_level: bool | None) -> Session:
    session = replace(
        session, program=client.program, host=client.host, is_backup=client.is_backup, top_level=top_level
    )
    if group.in_event:
        session = replace(
            session, user=client.user or session.user, program="a scheduled event", host="", top_level=False
        )
    if group.idle:
        return session
    if not client.statement:
        return replace(session, form=form_of(session.statement + CUT))  # Its end is in doubt.
    return replace(with_statement(session, client.statement), form=form_of(client.statement))


def _read_clients(connection: Connection, can: Capabilities, ids: set[int]) -> dict[int, _Client]:
    length = min(share_of_budget(len(ids)), MAX_STATEMENT_LENGTH)
    processes = _read_processes(connection, ids, length) if ids and can.process else {}
    programs = read_programs(connection, can, ids)
    clients = {}
    for session in ids:
        (user, host, raw), program = processes.get(session, ("", "", "")), programs.get(session, "")
        is_backup = bool(_BACKUP_PROGRAMS.fullmatch(program) or _BACKUP_STATEMENTS.match(raw))
        statement = redact(raw, MYSQL, is_cut=len(raw) >= length)
        clients[session] = _Client(user, host_and_port(host)[0], program, is_backup, statement)
    return clients


def _read_processes(connection: Connection, ids: set[int], length: int) -> dict[int, tuple[str, str, str]]:
    try:
        rows = connection.query(_PROCESS_LIST.format(ids=listed(ids), length=length))
    except QueryError as error:
        if error.code != CANNOT_CONVERT:
            raise
        return {}
    return {session: (text(user), text(host), text(raw)) for session, user, host, raw in rows}
