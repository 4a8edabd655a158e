"""What holds up a standby's replay, other than a lock. The server shows that replay waits, but not for whom."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import NamedTuple

from poolwatch.databases.postgresql.connection import Connection
from poolwatch.model.database import LockWait

_REPLAY = """
SELECT pid, wait_event, wait_event LIKE 'RecoveryConflict%' OR wait_event_type = 'BufferPin', pg_last_wal_replay_lsn(),
    date_part('epoch', now() - pg_last_xact_replay_timestamp()),
    (SELECT sender_host || ':' || sender_port FROM pg_stat_wal_receiver)
FROM pg_stat_get_activity(NULL) WHERE backend_type = 'startup'
"""
_TRANSACTIONS = """
SELECT pid, datid, age(backend_xmin), date_part('epoch', now() - xact_start),
    CASE WHEN state LIKE 'idle%' THEN date_part('epoch', now() - state_change) ELSE 0 END
FROM pg_stat_get_activity(NULL)
WHERE backend_type = 'client backend' AND xact_start IS NOT NULL AND pid <> pg_backend_pid() ORDER BY xact_start
"""


@dataclass(frozen=True, slots=True)
class Replay:
    appliers: frozenset[int]
    primary: str
    conflicts: tuple[LockWait, ...] = ()


class _Reader(NamedTuple):
    pid: int
    database: int
    snapshot_age: int | None  # In transactions. None between statements, unless it keeps one snapshot throughout.
    seconds: float
    idle_seconds: float


class Standby:
    """For one target."""

    def __init__(self) -> None:
        self._looked_at = -inf
        self._stuck_at: str | None = None  # The place in the log.
        self._began_after = -inf
        self._first_seen = -inf

    def read(self, connection: Connection) -> Replay:
        last_look, self._looked_at = self._looked_at, monotonic()
        ((pid, event, conflicts, position, behind, primary),) = connection.query(_REPLAY)
        if not conflicts:
            self._stuck_at = None
            return Replay(frozenset([pid]), primary or "")
        if position != self._stuck_at:
            self._stuck_at, self._began_after, self._first_seen = position, last_look, monotonic()
        at_least = max(self._looked_at - self._first_seen, 0)
        readers = [one for one in map(_Reader._make, connection.query(_TRANSACTIONS)) if one.seconds >= at_least]
        # The wait is not timed. It began after the last look without it, the last commit replayed, and its cause.
        at_most = min(monotonic() - self._began_after, behind or inf)
        if event == "RecoveryConflictSnapshot":  # One that has had no snapshot since before then is not waited for.
            readers = [one for one in readers if one.snapshot_age is not None or one.idle_seconds <= at_most] or readers
        seconds = min(at_most, readers[0].seconds if readers else at_least)
        blockers = _certain(readers) if event == "RecoveryConflictSnapshot" else ()
        suspects = () if blockers else tuple(one.pid for one in readers)
        wait = LockWait("recovery", "", "", (pid,), max(seconds, at_least), blockers, suspects)
        return Replay(frozenset([pid]), primary or "", (wait,))


def _certain(readers: Sequence[_Reader]) -> tuple[int, ...]:
    """Replay waits for every transaction of one database whose snapshot was older than some limit.

    So the oldest snapshot is among them, unless another database, or a transaction that has given one up, could be.
    """
    if len(readers) == 1:
        return (readers[0].pid,)
    ages = [one.snapshot_age for one in readers if one.snapshot_age is not None]
    if not ages or readers[0].snapshot_age != max(ages) or len({one.database for one in readers}) > 1:
        return ()
    return tuple(one.pid for one in readers if one.snapshot_age == max(ages))
