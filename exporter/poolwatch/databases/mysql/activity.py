"""The statements of chosen sessions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import listed, text
from poolwatch.databases.redaction import MYSQL, redact
from poolwatch.databases.statements import Table, share_of_budget, tables_in

MAX_STATEMENT_LENGTH = 16384
# MariaDB shows a scheduled event as asleep.
_THREADS = """
    SELECT PROCESSLIST_ID AS id, PROCESSLIST_TIME AS seconds, PROCESSLIST_DB AS db, PROCESSLIST_INFO AS info
    FROM performance_schema.threads WHERE PROCESSLIST_COMMAND <> 'Sleep' OR NAME = 'thread/sql/event_worker'"""
_PROCESS_LIST = """SELECT ID AS id, TIME AS seconds, DB AS db, INFO AS info
    FROM information_schema.PROCESSLIST WHERE COMMAND <> 'Sleep'"""
# A crowd's statements are mostly alike up to their first values, by when they have named their tables.
_HEAD = f"""LEFT(info, LEAST({MAX_STATEMENT_LENGTH},
    GREATEST({{share}}, IFNULL(NULLIF(LOCATE(' WHERE ', info), 0), LOCATE('VALUES', info)))))"""
_BUSY = "(SELECT id, seconds, db, CAST(info AS BINARY) AS info FROM ({source}) listed WHERE id IN ({ids})) busy"
_STATEMENTS = f"""SELECT id, seconds, CAST(db AS BINARY), LENGTH(info), LEFT(info, {{share}}), SHA2({_HEAD}, 256)
    FROM {_BUSY}"""
_HEADS = f"SELECT {_HEAD} FROM {_BUSY} WHERE info IS NOT NULL"
# The latest end is this very statement's, and so the present.
_EVENTS = """
    SELECT THREAD_ID, IF(END_EVENT_ID IS NULL, TIMER_WAIT, NULL),
        (SELECT MAX(TIMER_END) FROM performance_schema.events_statements_current) / 1 - TIMER_END,
        LEFT(CAST(IF(END_EVENT_ID, SQL_TEXT, '') AS BINARY), {share})
    FROM performance_schema.events_statements_current WHERE NESTING_EVENT_LEVEL = 0 AND THREAD_ID IN ({threads})"""
CANNOT_CONVERT = 3854  # MySQL 9's process list fails whole if any session's statement holds binary data.
PICOSECONDS = 1e12


@dataclass(slots=True)
class Statement:
    raw: str = field(repr=False)  # With its literals, so it never leaves the collector.
    text: str
    schema: str  # The session's default.
    seconds: float


class _Running(NamedTuple):
    id: int
    seconds: int | None
    schema: bytes | None
    size: int | None  # Of the whole statement.
    start: bytes | None


class Activity:
    """Reads each session's statement at most once in a snapshot."""

    def __init__(
        self, connection: Connection, capabilities: Capabilities, summary: SessionSummary, *, whole: bool
    ) -> None:
        self._connection = connection
        self._capabilities = capabilities
        self._summary = summary
        # performance_schema keeps only a statement's first kilobyte, which an ORM fills before it names a table.
        self._source = _PROCESS_LIST if not capabilities.threads or (whole and capabilities.process) else _THREADS
        self._asked: set[int] = set()
        self.timed: set[int] = set()  # Idle sessions whose age is exact.
        self.statements: dict[int, Statement] = {}

    def read(self, sessions: Collection[int]) -> dict[int, Statement]:
        """An idle session has its last statement, where the server keeps it. One that has left has none."""
        summary = self._summary
        new = (summary.group_of.keys() & sessions) - self._asked
        if busy := [session for session in new if not summary.group_of[session].idle]:
            self._read_running(busy)
        if new and self._capabilities.statement_events:
            self._read_events([thread for thread, session in summary.id_of_thread.items() if session in new])
        self._asked |= new
        return {session: self.statements[session] for session in sessions if session in self.statements}

    def tables_of(self, statement: Statement) -> list[Table]:
        """As the server's lock tables spell them."""
        tables = tables_in(statement.text, statement.schema)
        if self._capabilities.variables["lower_case_table_names"] == "0":
            return tables
        return [(schema.lower(), name.lower()) for schema, name in tables]

    def _read_running(self, sessions: Collection[int]) -> None:
        """Each has a share of the budget for parsing. Those that are alike are parsed once, and pool their shares."""
        share = min(share_of_budget(len(sessions)), MAX_STATEMENT_LENGTH)
        alike = defaultdict(list)
        for *row, digest in self._query(_STATEMENTS, sessions, share):
            alike[digest].append(_Running._make(row))
        # Only these could use more than their own share.
        crowds = [rows[0].id for rows in alike.values() if len(rows) > 1 and (rows[0].size or 0) > share]
        heads = {sha256(head).hexdigest(): head for (head,) in self._query(_HEADS, crowds, share)} if crowds else {}
        for digest, rows in alike.items():
            head = heads.get(digest, rows[0].start or b"")[: len(rows) * share]
            raw = text(head)
            redacted = redact(raw, MYSQL, is_cut=any((one.size or 0) > len(head) for one in rows))
            for one in rows:
                self.statements[one.id] = Statement(raw, redacted, text(one.schema), max(one.seconds or 0, 0))

    def _query(self, sql: str, sessions: Collection[int], share: int) -> Sequence[tuple[Any, ...]]:
        try:
            return self._connection.query(sql.format(source=self._source, ids=listed(sessions), share=share))
        except QueryError as error:
            if error.code != CANNOT_CONVERT or not self._capabilities.threads:
                raise
            return self._connection.query(sql.format(source=_THREADS, ids=listed(sessions), share=share))

    def _read_events(self, threads: list[int]) -> None:
        summary = self._summary
        query = _EVENTS.format(threads=listed(threads), share=share_of_budget(len(threads)))
        for thread, running_for, ended_ago, finished in self._connection.query(query):
            session = summary.id_of_thread[thread]
            if summary.group_of[session].idle:
                raw, seconds = text(finished), summary.seconds_of[session]
                if ended_ago is not None:  # MySQL's process list counts idleness from the last statement's start.
                    seconds = min(max(float(ended_ago) / PICOSECONDS, 0), seconds + 1)
                    self.timed.add(session)
                self.statements[session] = Statement(raw, redact(raw, MYSQL), "", seconds)
            elif running_for is not None and (statement := self.statements.get(session)):
                # The process list counts whole seconds from the session's clock, which SET timestamp moves.
                statement.seconds = summary.seconds_of[session] = min(running_for / PICOSECONDS, statement.seconds + 1)
