"""Each session's state, which takes the summary, the waits and the open transactions together."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from poolwatch.databases.mysql.activity import Statement
from poolwatch.databases.mysql.innodb import Transactions
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.statements import with_statement
from poolwatch.model.database import PREPARED, DatabaseSnapshot, LockWait, Session, SessionState


class SessionStates:
    def __init__(self, summary: SessionSummary, waits: Sequence[LockWait], transactions: Transactions | None) -> None:
        self._summary = summary
        self._waiting: set[int] = set().union(*(wait.sessions for wait in waits))
        self._holds_rows = {one for wait in waits if wait.kind == "row" for one in (*wait.blockers, *wait.suspects)}
        self._transactions = transactions
        self._transaction_ages = transactions.seconds if transactions else {}

    def describe(self, sessions: Iterable[int], statements: Mapping[int, Statement]) -> dict[int, Session]:
        return {session: self._describe(session, statements.get(session)) for session in sessions}

    def _describe(self, session: int, statement: Statement | None) -> Session:
        if session == PREPARED:
            return Session(PREPARED, "", "prepared", self._transaction_ages.get(PREPARED))
        group = self._summary.group_of[session]
        state: SessionState = "waiting" if session in self._waiting else "active"
        if group.idle and state == "waiting":
            # It began to wait after the summary, whose age and statement are therefore not this wait's.
            return Session(session, group.user, state, 0.0)
        if group.idle:
            is_open = session in self._transaction_ages or session in self._holds_rows
            state = "idle_in_transaction" if is_open else "idle"
        seconds = statement.seconds if statement else max(self._summary.seconds_of[session], 0)
        rows = self._transactions.rows_changed.get(session) if self._transactions else None
        found = Session(session, group.user, state, seconds, system=group.system, rows_changed=rows)
        return with_statement(replace(found, schema=statement.schema), statement.text) if statement else found

    def with_counts(self, db: DatabaseSnapshot) -> DatabaseSnapshot:
        ages = self._transaction_ages
        counts: Counter[tuple[str, SessionState]] = Counter()
        idle_ages = [ages.get(PREPARED, 0.0)]
        for group in self._summary.groups:
            if group.idle:
                in_transaction = ages.keys() & group.ids
                idle_ages += map(ages.__getitem__, in_transaction)
                counts[group.user, "idle_in_transaction"] += len(in_transaction)
                counts[group.user, "idle"] += len(group.ids) - len(in_transaction)
            else:
                waiting = len(self._waiting.intersection(group.ids))
                counts[group.user, "waiting"] += waiting
                counts[group.user, "active"] += len(group.ids) - waiting
        if self._transactions is None:
            return replace(db, session_counts=+counts)
        counts["", "prepared"] = self._transactions.prepared or 0
        oldest, idle = max(ages.values(), default=0.0), max(idle_ages)
        return replace(
            db, session_counts=+counts, oldest_transaction_seconds=oldest, oldest_idle_transaction_seconds=idle
        )
