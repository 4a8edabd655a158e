"""What a server says only by changing: how fast its lock errors come, and that it has stopped taking writes. Pure."""

from collections import deque
from dataclasses import replace

from poolwatch.model.database import DatabaseSnapshot, LockErrors

WINDOW_SECONDS = 60.0
_MAX_AGE_SECONDS = 300.0  # Errors since an older reading may be long over.


class History:
    """For one target."""

    def __init__(self) -> None:
        self._counts: deque[tuple[float, int, int]] = deque()  # A time, the deadlocks and the timeouts.
        self._writable_at: float | None = None

    def add_to(self, db: DatabaseSnapshot, now: float) -> DatabaseSnapshot:
        if db.read_only is False:
            self._writable_at = now
        ago = now - self._writable_at if db.read_only and self._writable_at is not None else None
        return replace(db, recent_lock_errors=self._lock_errors(db, now), seconds_since_writable=ago)

    def _lock_errors(self, db: DatabaseSnapshot, now: float) -> LockErrors | None:
        if db.deadlocks is None:
            return None
        counts, timeouts = self._counts, db.lock_wait_timeouts or 0
        if counts and (db.deadlocks < counts[-1][1] or timeouts < counts[-1][2]):
            counts.clear()  # The server has restarted.
        counts.append((now, db.deadlocks, timeouts))
        while now - counts[0][0] > _MAX_AGE_SECONDS or (len(counts) > 1 and now - counts[1][0] >= WINDOW_SECONDS):
            counts.popleft()
        at, deadlocks_then, timeouts_then = counts[0]
        return LockErrors(db.deadlocks - deadlocks_then, timeouts - timeouts_then, now - at) if now > at else None
