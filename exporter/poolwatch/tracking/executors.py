"""One executor's tasks: submitted = finished + queued + busy."""

import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from poolwatch.model.application import OUTCOMES, REJECTIONS, ExecutorSnapshot
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.counters import Count, Tally
from poolwatch.tracking.in_flight import InFlight
from poolwatch.tracking.requests import CURRENT
from poolwatch.tracking.tracker import Tracker, ratio

Worker = tuple["ExecutorTracker", Hashable]  # The pool, and the key of the task.

_WORKERS = PROCESS.workers
# Callers that give up and try again leave the queue empty in between. For this long, the stall still shows.
_RETRY_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class ExecutorState:
    """What only the executor itself knows."""

    max_workers: int | None
    workers: int | None = None
    closed: bool = False
    queued: int = 0  # By its own count, cancelled tasks included. It is checked against the tracker's.
    bypassed: bool = False  # Its tasks come by a way that has no hook.


class ExecutorTracker(Tracker[ExecutorSnapshot]):
    """A task's key is any hashable that is unique while the task is unfinished."""

    kind = ExecutorSnapshot

    def __init__(self, executor: object, read_state: Callable[[Any], ExecutorState]) -> None:
        self._read_state = read_state
        self.max_workers = read_state(executor).max_workers
        self.capacity: int | None = None
        self.on_finish: Callable[[], object] | None = None
        super().__init__(executor)

    def reset(self) -> None:
        self.queue = InFlight(long=True)
        self.running = InFlight(self.max_workers)
        self.submitted = Count()
        self.discarded = Count()  # Tasks that left the executor's own queue without starting.
        self.rejected = {reason: Count() for reason in REJECTIONS}
        self._never_ran = [Count() for _ in OUTCOMES]
        self.errors = Tally()
        self.nested_submits = Count()
        self.nested_waits = Count()
        self._parents: dict[Hashable, Hashable] = {}  # Of unfinished tasks that one of this pool's own submitted.
        self._moved_at = monotonic()  # When a task last ended, or else when work began to queue.
        self._abandoned_at = 0.0  # When a caller last gave up on a queued task, if none has ended since.
        # A forked child has a copy of the parent's queue.
        self._inherited = self._state().queued if self.name else 0

    def accept(self, key: Hashable, adopted: bool = False) -> None:
        """An adopted task was submitted earlier, by someone unknown."""
        queued = self.queue.since
        now = monotonic()
        if not queued and not self._abandoned_at:
            self._moved_at = now
        self.submitted.add()
        queued[key] = now
        if (request := CURRENT.get()) is not None:
            request.subtask = (self, weakref.ref(key) if type(key).__weakrefoffset__ else lambda: key)
        if _WORKERS and (parent := _WORKERS.get(threading.get_ident())) and parent[0] is self and not adopted:
            self.nested_submits.add()
            self._parents[key] = parent[1]

    def start(self, key: Hashable, now: float) -> None:
        self.running.serve(self.queue, key, key, now)

    def finish(self, key: Hashable, outcome: int) -> None:
        """End a task, whether running or still queued. Only the first call for a key counts."""
        now = monotonic()
        if self.running.end(key, now, outcome):
            self._moved_at, self._abandoned_at = now, 0.0
        elif self.queue.since.pop(key, None) is not None:
            self._never_ran[outcome].add()
            if self.running.full:
                self._abandoned_at = now
        else:
            return
        if self._parents:
            self._parents.pop(key, None)
        if self.on_finish is not None:
            self.on_finish()

    @property
    def finished(self) -> bool:
        # A dropped executor's workers still drain its queue.
        return self.pool() is None and not self.queue.since and not self.running.since

    def _count_workers_with_queued_children(self) -> int:
        running, parents = self.running.since.copy(), self._parents.copy()
        for started in running:
            parents.pop(started, None)
        return len(running.keys() & parents.values())

    def _state(self) -> ExecutorState:
        if (executor := self.pool()) is None:
            return ExecutorState(self.max_workers, closed=True)
        try:
            return self._read_state(executor)
        except Exception:  # One pool that cannot be read must not take every other's series with it.
            return ExecutorState(self.max_workers, bypassed=True)

    def snapshot(self, name: str) -> ExecutorSnapshot:
        # In this order, tasks that come and go meanwhile can only make the executor's own queue look shorter.
        queue_wait, discarded = self.queue.timings.read()[0], self.discarded.value
        state = self._state()
        submitted = self.submitted.value
        untracked = max(state.queued - self._inherited - (submitted - queue_wait.count - discarded), 0)

        self.max_workers, now = state.max_workers, monotonic()
        self.running.set_limit(self.max_workers)
        run, ran = self.running.timings.read()
        busy_seconds, saturated_seconds = self.running.read_seconds(run.seconds, now)
        busy, queued = len(self.running.since), len(self.queue.since)
        retrying = self.running.full and self._abandoned_at and now - self._abandoned_at < _RETRY_SECONDS
        return ExecutorSnapshot(
            name,
            members=int(not state.closed or busy + queued > 0),
            submitted=submitted,
            rejected={reason: count.value for reason, count in self.rejected.items()},
            finished={name: ran[name] + count.value for name, count in zip(OUTCOMES, self._never_ran, strict=True)},
            errors=self.errors.read(),
            nested_submits=self.nested_submits.value,
            nested_waits=self.nested_waits.value,
            queue_wait=queue_wait,
            run=run,
            busy_seconds=busy_seconds,
            saturated_seconds=saturated_seconds,
            queued=queued + untracked,
            capacity=self.capacity,
            queue_fullness=ratio(queued, self.capacity),
            workers=state.workers,
            busy=busy,
            max_workers=self.max_workers,
            max_of_the_busy=self.max_workers if busy else 0,
            utilization=ratio(busy, self.max_workers),
            oldest_queued_at=self.queue.oldest(),
            oldest_running_at=self.running.oldest(),
            stalled_since=self._moved_at if queued or retrying else None,
            workers_with_queued_children=self._count_workers_with_queued_children(),
            unseen=bool(untracked or (state.bypassed and not submitted)),
        )
