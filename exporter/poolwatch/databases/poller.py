"""One target's collector and connections, for the exporter, guard and the commands alike."""

import logging
import math
import threading
import time
from dataclasses import replace

from poolwatch.databases.engine import UnreachableError, collector_for
from poolwatch.databases.history import History
from poolwatch.databases.kept_connection import KeptConnection, Login
from poolwatch.databases.target import Target
from poolwatch.databases.task_schedule import TaskSchedule
from poolwatch.databases.turnover import Turnover
from poolwatch.errors import PoolwatchError
from poolwatch.model.database import CollectorRun, DatabaseSnapshot, Down, Source

log = logging.getLogger(__name__)

# A kept connection hides a revoked login, a changed grant and a name that now points to another server.
RENEW_SECONDS = 60.0
RENEW_AMID_WAITERS_SECONDS = 900.0  # Some servers always have a waiter.
# A quick task table is in the scrape that asked for it. A slow one is in the next.
_TASK_TABLE_WAIT_SECONDS = 0.25
_NEARLY_FULL = 0.9
_SILENT_SECONDS = 4.0  # Twice what a server lets one query take.
# Before each further look at a queue for a row, while its holder may only be taking its turn.
_PAUSES = (0.25, 0.75)
_PAUSES_FOR_ONE_RUN = (*_PAUSES, 2.0)  # It has no earlier snapshot to compare, and no scrape to be in time for.
_LOOKING_SECONDS = 1.5  # Once the looks themselves have taken this long, the next snapshot settles it.


class Poller:
    """For one thread, and it reads only when asked. A background job does what is slow, on a second connection."""

    def __init__(self, target: Target, *, log_outages: bool = True, one_run: bool = False) -> None:
        self.target = target
        self._log_outages = log_outages
        self.pinned = threading.RLock()  # While this is held, the background job does not swap the connection.
        self._collector = collector_for(target)
        self._kept = KeptConnection(self._collector.connect)
        self._tasks = TaskSchedule(target, self._collector)
        self._pauses = _PAUSES_FOR_ONE_RUN if one_run else _PAUSES
        self._looking_seconds = math.inf if one_run else _LOOKING_SECONDS
        self._turnover, self._history = Turnover(sum(self._pauses)), History()
        self._read_began = math.inf
        self._down: Down | None = None  # As of the last attempt.
        self._failed_login: CollectorRun | None = None
        self._login_tried_at = -math.inf
        self._job: threading.Thread | None = None

    def collect(self, detail: bool, task_table_timeout: float | None = _TASK_TABLE_WAIT_SECONDS) -> DatabaseSnapshot:
        """It never raises."""
        self._read_began = time.monotonic()
        try:
            with self.pinned:
                snapshot, login = self._kept.use(lambda login: (self._look(login, detail), login))
        except Exception as error:
            self._note(self._explain(error))
            return DatabaseSnapshot(self.target.name, down=self._down)
        self._note(None)
        if login.began > self._login_tried_at:
            self._login_tried_at, self._failed_login = login.began, None
        self._start_job(snapshot, task_table_timeout)
        login_run = self._failed_login or CollectorRun("login", success=True, seconds=login.seconds)
        collectors = (*snapshot.collectors, login_run, *self._tasks.runs())
        return replace(snapshot, collectors=collectors, task_tables=self._tasks.samples())

    def overdue(self) -> DatabaseSnapshot:
        """For any thread that gives up on `collect`. While the server answers, the slowness is poolwatch's own."""
        now, answered_at = time.monotonic(), self._collector.collectors.answered_at
        if answered_at < max(self._read_began, now - _SILENT_SECONDS):
            return DatabaseSnapshot(self.target.name, Down("timeout", "it did not answer in time"))
        late = CollectorRun("snapshot", False, now - self._read_began, detail="it answers, but was not read in time")
        return DatabaseSnapshot(self.target.name, collectors=(late,))

    def cancel(self, session_id: int) -> None:
        """Hold `pinned` from the snapshot that named the session: a new connection may reach another server."""
        self._kept.use(lambda login: self._collector.cancel(login.connection, session_id), retry=False)

    def right_to_cancel(self) -> Source:
        with self.pinned:
            return self._kept.use(lambda login: self._collector.right_to_cancel(login.connection))

    def close(self) -> None:
        if self._job:
            self._job.join()
        self._tasks.disconnect()
        self._kept.close()

    def _look(self, login: Login, detail: bool) -> DatabaseSnapshot:
        def look() -> DatabaseSnapshot:
            return self._turnover.judge(self._collector.snapshot(login.connection, detail=detail), time.monotonic())

        deadline = time.monotonic() + self._looking_seconds
        snapshot, in_doubt = look(), self._turnover.in_doubt
        for pause in self._pauses:
            if not in_doubt or time.monotonic() > deadline:
                break
            time.sleep(pause)
            deadline += pause
            later = look()
            if later.locks.waiters.get("row") and not later.locks.transactions:
                break  # The waits were not read again, to spare the server.
            snapshot, in_doubt = later, bool(self._turnover.unsettled)
        return self._history.add_to(snapshot, time.monotonic())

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
        before, self._down = self._down, down
        if not self._log_outages or (before and before.reason) == (down and down.reason):
            return
        if down:
            log.warning("%s is down (%s): %r", self.target.name, down.reason, down.detail)
        else:
            log.info("%s is up again", self.target.name)

    def _start_job(self, snapshot: DatabaseSnapshot, task_table_timeout: float | None) -> None:
        if self._job and self._job.is_alive():
            return
        renew = _is_time_to_renew(snapshot, time.monotonic() - self._login_tried_at)
        tables = self._tasks.due(snapshot.locks)
        if not (renew or tables):
            return

        def run() -> None:
            if renew:
                self._renew()
            self._tasks.read(tables)

        job = threading.Thread(target=run, name=f"poolwatch-job-{self.target.name}", daemon=True)
        try:
            job.start()
        except RuntimeError:  # The process is out of threads. The job is still due at the next scrape.
            return
        self._job = job
        if tables:
            job.join(task_table_timeout)

    def _renew(self) -> None:
        """The old connection goes only once a new one is in hand, and keeps reporting if none can be had."""
        self._tasks.disconnect()  # Never a third connection.
        self._login_tried_at = began = time.monotonic()
        try:
            fresh = self._kept.log_in()
        except Exception as error:
            down = self._explain(error)
            if down.reason != "full":  # That says nothing of the login: the account may be allowed one connection.
                log.warning("%s: a new login fails (%s): %r", self.target.name, down.reason, down.detail)
                self._failed_login = CollectorRun("login", False, time.monotonic() - began, detail=down.detail)
            return
        with self.pinned:
            self._kept.replace(fresh)
            self._failed_login = None


def _is_time_to_renew(snapshot: DatabaseSnapshot, login_age: float) -> bool:
    """In trouble, a new connection could take the last free slot, or itself wait for a lock."""
    connections, limit = snapshot.connections, snapshot.connections_max
    if connections is not None and limit is not None and connections >= _NEARLY_FULL * limit:
        return False
    return login_age >= (RENEW_AMID_WAITERS_SECONDS if any(snapshot.locks.by_kind.values()) else RENEW_SECONDS)
