"""A server's executor as a whole: its workers' figures, and the requests that no worker has taken yet."""

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from poolwatch.model.application import ExecutorSnapshot
from poolwatch.model.listeners import Queueing
from poolwatch.model.merging import merge
from poolwatch.prefork.listeners import Listeners, Queue
from poolwatch.prefork.server_workers import ServerWorker
from poolwatch.prefork.wait_estimate import WaitEstimate
from poolwatch.tracking.tracker import ratio

# New workers may empty the queue, only to hang like the last. For this long after a kill, the stall is kept.
_STALL_MEMORY_SECONDS = 30.0


class ServerPool:
    """It lives in the endpoint, so what it remembers outlasts every worker."""

    def __init__(self, name: str, queueing: Queueing, listeners: Listeners) -> None:
        self._name, self._queueing, self._listeners = name, queueing, listeners
        self._estimate = WaitEstimate() if queueing == "native" else None
        self._read_at = monotonic()
        self._arrived = self._started = self._ended = self._killed = 0
        self._saturated_seconds = 0.0
        self._started_at = self._ended_at = self._killed_at = 0.0  # When each was last noticed.
        self._stalled_since: float | None = None
        self._accepted: list[float] | None = []  # When those in a native queue came; None if that is unknown.

    @property
    def needs_close_watch(self) -> bool:
        """Its waits are estimated from the backlog alone."""
        return self._queueing == "backlog" and self._estimate is not None

    def look(self) -> list[float]:
        """When each request came that no worker knows of, oldest first."""
        queues = self._listeners.of(self._name)
        arrivals = sorted([*(self._accepted or ()), *(arrival for queue in queues for arrival in queue.arrivals)])
        if self._queueing == "backlog" and any(queue.is_unix for queue in queues):
            self._estimate = self._estimate or WaitEstimate()
        if self._estimate:
            self._estimate.look(arrivals, monotonic())
        return arrivals

    def read(self, workers: Sequence[ServerWorker], others: Sequence[ExecutorSnapshot]) -> ExecutorSnapshot:
        """The workers must have been read before the listeners, or a request could be counted in both."""
        now, queues = monotonic(), self._listeners.of(self._name)
        pool = merge([ExecutorSnapshot(self._name), *others, *(worker.pool for worker in workers)])
        self._note_progress(pool, now)
        if self._queueing == "native":
            self._accepted = self._native_queue(pool, workers, queues)
        arrivals = self.look()
        waiting = sum(queue.listener.queued for queue in queues) + len(self._accepted or ())
        # Workers publish a moment after they take a request, and a counter must not dip meanwhile.
        self._arrived = max(self._arrived, pool.submitted + waiting)
        is_full = pool.max_workers is not None and 0 < pool.max_workers <= pool.busy
        stalled_since = self._stall(min(arrivals, default=now) if waiting else None, is_full, now)
        if self._queueing != "worker":  # A request passes through such a tracker's queue in an instant.
            pool = replace(pool, queued=0, oldest_queued_at=None, stalled_since=None)
        outside = ExecutorSnapshot(
            self._name,
            members=int(bool(queues) and not pool.members),  # The queue is there even while no worker is.
            queued=waiting,
            oldest_queued_at=min(arrivals, default=None),
            stalled_since=stalled_since,
            unseen=self._queueing != "worker" and (not queues or self._accepted is None),
        )
        pool = replace(merge([pool, outside]), submitted=self._arrived)
        if self._estimate:
            pool = replace(pool, queue_wait=self._estimate.read(pool.queue_wait.count))
        if self._queueing == "backlog":
            self._saturated_seconds += now - self._read_at if is_full or waiting else 0.0
            pool = self._as_one_member(pool, queues)
        self._read_at = now
        return pool

    def _as_one_member(self, pool: ExecutorSnapshot, queues: Sequence[Queue]) -> ExecutorSnapshot:
        """Any worker can take any request, so one that is busy says nothing of the pool."""
        backlogs = [queue.listener for queue in queues]
        return replace(
            pool,
            members=min(pool.members, 1),
            utilization=ratio(pool.busy, pool.max_workers),
            saturated_seconds=self._saturated_seconds,
            capacity=sum(one.backlog for one in backlogs) or None,
            queue_fullness=max((ratio(one.queued, one.backlog or 1) or 0.0 for one in backlogs), default=None),
        )

    def _note_progress(self, pool: ExecutorSnapshot, now: float) -> None:
        # Killing a worker frees its slot, but answers nobody.
        killed = int(pool.finished.get("timeout", 0))
        ended = int(sum(pool.finished.values())) - killed
        if killed != self._killed:
            self._killed, self._killed_at = killed, now
        if ended != self._ended:
            self._ended, self._ended_at, self._stalled_since = ended, now, None
        if pool.submitted != self._started:
            self._started, self._started_at = pool.submitted, now

    def _stall(self, oldest_queued_at: float | None, is_full: bool, now: float) -> float | None:
        if oldest_queued_at is not None:
            self._stalled_since = self._stalled_since or max(oldest_queued_at, self._ended_at)
        elif not is_full and now - self._killed_at > _STALL_MEMORY_SECONDS:
            self._stalled_since = None
        return self._stalled_since if oldest_queued_at is not None or is_full else None

    def _native_queue(
        self, pool: ExecutorSnapshot, workers: Sequence[ServerWorker], queues: Sequence[Queue]
    ) -> list[float] | None:
        """The requests that have no answer, less those that are running."""
        if not any(worker.is_frozen or worker.pool.utilization == 1 for worker in workers):
            return []
        if (unanswered := self._listeners.unanswered(queues)) is None:
            return None
        # A running request's client may have left, but none that came after the last start can be running.
        return unanswered[min(pool.busy, sum(arrival <= self._started_at for arrival in unanswered)) :]
