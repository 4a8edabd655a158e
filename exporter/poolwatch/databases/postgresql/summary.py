"""How many sessions do what. The server counts them, so that a crowd costs one row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from poolwatch.databases.postgresql.connection import Connection
from poolwatch.model.database import DatabaseSnapshot, SessionState

# These serve both queries on pg_stat_get_activity, the function behind pg_stat_activity. The view's joins would
# take longer to plan than the query takes to run.
USER = "coalesce(pg_get_userbyid(usesysid), '')"
AWAITED = "CASE WHEN wait_event_type = 'Lock' THEN wait_event END"
# Without pg_read_all_stats the type is hidden too, but of the server's own processes few have a role and a database.
IS_SYSTEM = "coalesce(backend_type <> 'client backend', usesysid IS NULL OR datid IS NULL)"

_STATES: dict[str | None, SessionState] = {
    **dict.fromkeys(("active", "fastpath function call", "starting"), "active"),
    **dict.fromkeys(("idle in transaction", "idle in transaction (aborted)"), "idle_in_transaction"),
    "idle": "idle",
}
# The LIKEs are only a shortcut past the regular expression.
_MAY_BE_DDL = r"""query LIKE '%;__%' OR NOT (query LIKE 'SELECT %' OR query LIKE 'UPDATE %'
    OR query ~* $$^(?:\s|/\*[^*]*\*/|--[^\n]*\n)*(?:select|insert|update|delete)\y$$)"""
# A standby may wait for an advisory lock for ever, and is no slow query.
_SUMMARY = f"""
SELECT {USER}, state, {AWAITED}, {IS_SYSTEM}, count(*), date_part('epoch', now() - min(xact_start)),
    array_agg(pid) FILTER (WHERE state = 'active' AND ({_MAY_BE_DDL})),
    array_agg(pid) FILTER (WHERE state = 'active' AND wait_event IS DISTINCT FROM 'advisory'
        AND query_start < (SELECT now() - make_interval(secs => {{slow}}))),
    array_agg(ARRAY[pid, leader_pid]) FILTER (WHERE leader_pid IS NOT NULL AND backend_type = 'parallel worker')
FROM pg_stat_get_activity(NULL) WHERE pid <> (SELECT pg_backend_pid())
GROUP BY usesysid, 2, 3, 4
"""
_PREPARED = "SELECT pg_get_userbyid(ownerid), date_part('epoch', now() - prepared) FROM pg_prepared_xact()"


class Prepared(NamedTuple):
    owner: str
    seconds: float


def read_prepared(connection: Connection) -> list[Prepared]:
    return list(map(Prepared._make, connection.query(_PREPARED)))


def state_of(reported: str | None, awaited: str | None) -> SessionState:
    return "waiting" if awaited else _STATES.get(reported, "unknown")


class SessionSummary:
    """Of everyone but the monitor. Only `awaited` and `leaders` take in the server's own processes."""

    def __init__(self, connection: Connection, slow_seconds: float) -> None:
        self.counts: Counter[tuple[str, SessionState]] = Counter()
        self.awaited: Counter[str] = Counter()  # By the type of lock.
        self.leaders: dict[int, int] = {}  # Of parallel workers.
        self.maybe_ddl: list[int] = []
        self.slow: list[int] = []
        self.misses_some = False  # track_activities can be off for one role, or one session.
        self._oldest_transaction: dict[SessionState, float] = {}
        rows = connection.query(_SUMMARY.format(slow=float(slow_seconds)))
        for user, reported, awaited, is_system, count, oldest, maybe_ddl, slow, workers in rows:
            if awaited:
                self.awaited[awaited] += count
            self.leaders.update(workers or ())
            if not is_system:
                state = state_of(reported, awaited)
                self.counts[user, state] += count
                self.maybe_ddl += maybe_ddl or ()
                self.slow += slow or ()
                self.misses_some |= reported == "disabled"
                self._oldest_transaction[state] = max(self._oldest_transaction.get(state, 0.0), oldest or 0.0)

    def with_counts(self, db: DatabaseSnapshot, prepared: Sequence[Prepared] | None) -> DatabaseSnapshot:
        counts = self.counts.copy()
        counts.update((one.owner, "prepared") for one in prepared or ())
        running = sum(n for (_, state), n in self.counts.items() if state in ("active", "waiting"))
        db = replace(db, session_counts=counts, threads_running=running, slow_queries_running=len(self.slow))
        if prepared is None:
            return db
        idle = max([self._oldest_transaction.get("idle_in_transaction", 0.0), *(one.seconds for one in prepared)])
        oldest = max([idle, *self._oldest_transaction.values()])
        return replace(db, oldest_transaction_seconds=oldest, oldest_idle_transaction_seconds=idle)
