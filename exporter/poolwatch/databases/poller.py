"""One target's kept connection. It reads only when someone asks, and never raises."""

import logging
import math
import threading
import time
from dataclasses import replace

from poolwatch.databases.engine import UnreachableError
from poolwatch.databases.kept_reader import KeptReader, log_in
from poolwatch.databases.target import Target
from poolwatch.databases.task_schedule import TaskSchedule
from poolwatch.errors import PoolwatchError
from poolwatch.model.database import CollectorRun, DatabaseSnapshot, Down

log = logging.getLogger(__name__)

# A kept connection hides a revoked login, a changed grant and a name that now points to another server.
RENEW_SECONDS = 60.0
RENEW_AMID_WAITERS_SECONDS = 900.0  # Some servers always have a waiter.
# A quick task table is in the scrape that asked for it. A slow one is in the next.
_TASK_TABLE_WAIT_SECONDS = 0.25
_NEARLY_FULL = 0.9


class Poller:
    """`collect` is for one thread. A second connection, on a passing thread, does the slow errands."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._down: Down | None = None  # As of the last attempt.
        self._lock = threading.Lock()  # Held while the kept connection is in use, so that an errand can swap it.
        self._kept = KeptReader(target)
        self._failed_login: CollectorRun | None = None
        self._login_tried_at = -math.inf
        self._tasks = TaskSchedule(target)
        self._errand: threading.Thread | None = None

    def collect(self, detail: bool) -> DatabaseSnapshot:
        try:
            with self._lock:
                snapshot, login = self._kept.use(lambda login: (login.reader.snapshot(detail=detail), login))
        except Exception as error:
            self._note(self._explain(error))
            return DatabaseSnapshot(self.target.name, down=self._down)
        self._note(None)
        if login.began > self._login_tried_at:
            self._login_tried_at, self._failed_login = login.began, None
        self._start_errands(snapshot)
        login_run = self._failed_login or CollectorRun("login", success=True, seconds=login.seconds)
        collectors = (*snapshot.collectors, login_run, *self._tasks.runs())
        return replace(snapshot, collectors=collectors, task_tables=self._tasks.samples())

    def close(self) -> None:
        if self._errand:
            self._errand.join()
        self._tasks.disconnect()
        self._kept.close()

    def _explain(self, error: Exception) -> Down:
        if isinstance(error, UnreachableError):
            return Down(error.reason, str(error))
        if isinstance(error, PoolwatchError):
            return Down("error", str(error))
        down = Down("error", f"poolwatch failed with {type(error).__name__}; its log has the traceback")
        if down != self._down:
            log.error("%s: unexpected failure", self.target.name, exc_info=error)
        return down

    def _note(self, down: Down | None) -> None:
        if down and not (self._down and self._down.reason == down.reason):
            log.warning("%s is down (%s): %r", self.target.name, down.reason, down.detail)
        elif self._down and not down:
            log.info("%s is up again", self.target.name)
        self._down = down

    def _start_errands(self, snapshot: DatabaseSnapshot) -> None:
        if self._errand and self._errand.is_alive():
            return
        renew = _is_time_to_renew(snapshot, time.monotonic() - self._login_tried_at)
        tables = self._tasks.due(snapshot.locks)
        if not (renew or tables):
            return

        def run() -> None:
            if renew:
                self._renew()
            self._tasks.read(tables)

        errand = threading.Thread(target=run, name=f"poolwatch-errand-{self.target.name}", daemon=True)
        try:
            errand.start()
        except RuntimeError:  # The process is out of threads. The errands are still due at the next scrape.
            return
        self._errand = errand
        if tables:
            errand.join(_TASK_TABLE_WAIT_SECONDS)

    def _renew(self) -> None:
        """The old connection goes only once a new one is in hand, and keeps reporting if none can be had."""
        self._tasks.disconnect()  # Never a third connection.
        self._login_tried_at = began = time.monotonic()
        try:
            fresh = log_in(self.target)
        except Exception as error:
            down = self._explain(error)
            if down.reason != "full":  # That says nothing of the login: the account may be allowed one connection.
                log.warning("%s: a new login fails (%s): %r", self.target.name, down.reason, down.detail)
                self._failed_login = CollectorRun("login", False, time.monotonic() - began, detail=down.detail)
            return
        with self._lock:
            self._kept.replace(fresh)
            self._failed_login = None


def _is_time_to_renew(snapshot: DatabaseSnapshot, login_age: float) -> bool:
    """In trouble, a new connection could take the last free slot, and would forget which reads have backed off."""
    connections, limit = snapshot.connections, snapshot.connections_max
    if connections is not None and limit is not None and connections >= _NEARLY_FULL * limit:
        return False
    return login_age >= (RENEW_AMID_WAITERS_SECONDS if any(snapshot.locks.waiters.values()) else RENEW_SECONDS)
