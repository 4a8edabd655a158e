"""The statements of chosen sessions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import listed, text
from poolwatch.databases.redaction import MYSQL, redact

MAX_STATEMENT_LENGTH = 16384
# MariaDB shows a scheduled event as asleep.
_THREADS = """SELECT PROCESSLIST_ID, PROCESSLIST_TIME, CAST(PROCESSLIST_DB AS BINARY), CAST(PROCESSLIST_INFO AS BINARY)
    FROM performance_schema.threads
    WHERE (PROCESSLIST_COMMAND <> 'Sleep' OR NAME = 'thread/sql/event_worker') AND PROCESSLIST_ID IN ({})"""
_PROCESS_LIST = f"""SELECT ID, TIME, CAST(DB AS BINARY), CAST(LEFT(INFO, {MAX_STATEMENT_LENGTH}) AS BINARY)
    FROM information_schema.PROCESSLIST WHERE COMMAND <> 'Sleep' AND ID IN ({{}})"""
_EVENTS = """
    SELECT THREAD_ID, IF(END_EVENT_ID IS NULL, TIMER_WAIT, NULL), CAST(IF(END_EVENT_ID, SQL_TEXT, '') AS BINARY)
    FROM performance_schema.events_statements_current WHERE NESTING_EVENT_LEVEL = 0 AND THREAD_ID IN ({})"""
CANNOT_CONVERT = 3854  # MySQL 9's process list fails whole if any session's statement holds binary data.
PICOSECONDS = 1e12


@dataclass(slots=True)
class Statement:
    raw: str = field(repr=False)  # With its literals, so it never leaves the collector.
    text: str
    schema: str  # The session's default.
    seconds: float


class Activity:
    """Reads each session's statement at most once in a snapshot."""

    def __init__(
        self, connection: Connection, capabilities: Capabilities, summary: SessionSummary, *, whole: bool
    ) -> None:
        self._connection = connection
        self._capabilities = capabilities
        self._summary = summary
        # performance_schema keeps only a statement's first kilobyte, which an ORM fills before it names a table.
        self._query = _PROCESS_LIST if not capabilities.threads or (whole and capabilities.process) else _THREADS
        self._asked: set[int] = set()
        self.statements: dict[int, Statement] = {}

    def read(self, sessions: Collection[int]) -> dict[int, Statement]:
        """An idle session has its last statement, where the server keeps it. One that has left has none."""
        summary = self._summary
        new = (summary.group_of.keys() & sessions) - self._asked
        self._asked |= new
        if busy := [session for session in new if not summary.group_of[session].idle]:
            for session, seconds, schema, raw in self._running(listed(busy)):
                self._keep(session, text(raw), text(schema), max(seconds or 0, 0))
        if new and self._capabilities.statement_events:
            self._read_events([thread for thread, session in summary.id_of_thread.items() if session in new])
        return {session: self.statements[session] for session in sessions if session in self.statements}

    def _running(self, sessions: str) -> Sequence[tuple[Any, ...]]:
        try:
            return self._connection.query(self._query.format(sessions))
        except QueryError as error:
            if error.code != CANNOT_CONVERT or not self._capabilities.threads:
                raise
            return self._connection.query(_THREADS.format(sessions))

    def _read_events(self, threads: list[int]) -> None:
        summary = self._summary
        for thread, running_for, finished in self._connection.query(_EVENTS.format(listed(threads))):
            session = summary.id_of_thread[thread]
            if summary.group_of[session].idle:
                self._keep(session, text(finished), "", summary.seconds_of[session])
            elif running_for is not None and (statement := self.statements.get(session)):
                # The process list counts whole seconds from the session's clock, which SET timestamp moves.
                statement.seconds = summary.seconds_of[session] = min(running_for / PICOSECONDS, statement.seconds + 1)

    def _keep(self, session: int, raw: str, schema: str, seconds: float) -> None:
        self.statements[session] = Statement(raw, redact(raw, MYSQL), schema, seconds)
