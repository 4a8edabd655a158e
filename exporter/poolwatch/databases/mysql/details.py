"""What a remedy depends on: who a session is, its whole statement, and whether a stored program runs that.

These reads cost more for each session than the others, so they are only for the few that a remedy could name.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.activity import CANNOT_CONVERT, MAX_STATEMENT_LENGTH
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.forms import form_of
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import listed, text
from poolwatch.databases.redaction import CUT, MYSQL, redact
from poolwatch.databases.statements import with_statement
from poolwatch.model.database import Session

# performance_schema cuts a statement at its first foreign byte without a sign, and has no event's definer.
_PROCESS_LIST = f"""
    SELECT ID, CAST(USER AS BINARY), CAST(HOST AS BINARY), CAST(LEFT(INFO, {MAX_STATEMENT_LENGTH}) AS BINARY)
    FROM information_schema.PROCESSLIST WHERE ID IN ({{}})"""
_PROGRAMS = """SELECT PROCESSLIST_ID, CAST(ATTR_VALUE AS BINARY) FROM performance_schema.session_connect_attrs
    WHERE ATTR_NAME IN ('program_name', '_client_name') AND PROCESSLIST_ID IN ({})
    ORDER BY ATTR_NAME = 'program_name'"""
# A stored program has a running event of its own, and one more for the statement that it is in.
_TOP_LEVEL = """
    SELECT THREAD_ID, COUNT(*) = 1 AND MAX(EVENT_NAME) NOT REGEXP '/(sp|scheduler)/|call_procedure|compound_sql'
    FROM performance_schema.events_statements_current WHERE END_EVENT_ID IS NULL AND THREAD_ID IN ({}) GROUP BY 1"""
_BACKUP_PROGRAMS = re.compile(r"mysql(?:dump|pump|backup)|mariadb-(?:dump|backup)|mydumper|(?:xtra|maria)backup")
# Where no program's name is kept, mysqldump and mydumper still sign their statements with these comments.
_BACKUP_STATEMENTS = re.compile(r"\ASELECT /\*!40001 SQL_NO_CACHE \*/|\ALOCK TABLES .* READ /\*!32311 LOCAL \*/")


def with_details(
    sessions: Sequence[Session], connection: Connection, can: Capabilities, summary: SessionSummary
) -> dict[int, Session]:
    if not sessions:
        return {}
    ids = {one.id for one in sessions}
    processes = _read_processes(connection, ids) if can.process else {}
    programs = dict(connection.query(_PROGRAMS.format(listed(ids)))) if can.connect_attributes else {}
    top_level = {}
    if can.stored_programs:
        threads = [thread for thread, session in summary.id_of_thread.items() if session in ids]
        rows = connection.query(_TOP_LEVEL.format(listed(threads)))
        top_level = {summary.id_of_thread[thread]: bool(alone) for thread, alone in rows}

    detailed = {}
    for session in sessions:
        group, program = summary.group_of[session.id], text(programs.get(session.id))
        user, host, raw = processes.get(session.id, ("", "", ""))
        statement = session.statement + CUT  # Unless it is read again, its end is in doubt.
        if raw and not group.idle:
            statement = redact(raw, MYSQL) + CUT * (len(raw) >= MAX_STATEMENT_LENGTH)
            session = with_statement(session, statement)
        detailed[session.id] = replace(
            session,
            user=user if group.in_event and user else session.user,
            program="a scheduled event" if group.in_event else program,
            host="" if group.in_event else re.sub(r":\d+\Z", "", host),
            is_backup=bool(_BACKUP_PROGRAMS.fullmatch(program) or _BACKUP_STATEMENTS.match(raw)),
            form=session.form if group.idle else form_of(statement),
            top_level=False if group.in_event else top_level.get(session.id),
        )
    return detailed


def _read_processes(connection: Connection, ids: set[int]) -> dict[int, tuple[str, str, str]]:
    try:
        rows = connection.query(_PROCESS_LIST.format(listed(ids)))
    except QueryError as error:
        if error.code != CANNOT_CONVERT:
            raise
        return {}
    return {session: (text(user), text(host), text(raw)) for session, user, host, raw in rows}
