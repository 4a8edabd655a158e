"""The books of one executor: submitted = finished + queued + busy."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from poolwatch.instrument.ledger import Ledger, ratio
from poolwatch.instrument.spans import Spans
from poolwatch.instrument.tallies import Count
from poolwatch.instrument.workers import WORKERS, Worker
from poolwatch.model.application import OUTCOMES, REJECTIONS, ExecutorSnapshot


@dataclass(frozen=True, slots=True)
class Staffing:
    """What only the executor itself knows."""

    max_workers: int | None
    workers: int | None = None
    closed: bool = False


class ExecutorLedger(Ledger[ExecutorSnapshot]):
    """A task's key is any hashable that is unique while the task is unfinished."""

    def __init__(self, executor: object, staffing: Callable[[Any], Staffing]) -> None:
        self._staffing = staffing
        self.max_workers = staffing(executor).max_workers
        self.capacity: int | None = None
        self.on_finish: Callable[[], object] | None = None
        super().__init__(executor)

    def clear(self) -> None:
        self.queue = Spans(long=True)
        self.running = Spans(self.max_workers)
        self.submitted = Count()
        self.rejected = {reason: Count() for reason in REJECTIONS}
        self._never_ran = [Count() for _ in OUTCOMES]
        self.nested_submits = Count()
        self.nested_waits = Count()
        self._parents: dict[Hashable, Hashable] = {}  # Of unfinished tasks that one of this pool's own submitted.
        self._moved_at = monotonic()  # When a task last ended, or the queue last stopped being empty.

    def accept(self, key: Hashable, adopted: bool = False) -> Worker | None:
        """Returns the worker, of any watched pool, that is submitting it. An adopted task's is unknown."""
        queued = self.queue.since
        now = monotonic()
        if not queued:
            self._moved_at = now
        self.submitted.add()
        queued[key] = now
        parent = WORKERS.get(threading.get_ident()) if WORKERS and not adopted else None
        if parent is not None and parent[0] is self:
            self.nested_submits.add()
            self._parents[key] = parent[1]
        return parent

    def start(self, key: Hashable, now: float) -> None:
        self.running.serve(self.queue, key, key, now)

    def finish(self, key: Hashable, outcome: int) -> None:
        """End a task, whether running or still queued. Only the first call for a key counts."""
        now = monotonic()
        if self.running.end(key, now, outcome):
            self._moved_at = now
        elif self.queue.since.pop(key, None) is not None:
            self._never_ran[outcome].add()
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

    def snapshot(self, name: str) -> ExecutorSnapshot:
        executor = self.pool()
        staffing = Staffing(self.max_workers, closed=True) if executor is None else self._staffing(executor)
        self.max_workers = staffing.max_workers
        self.running.set_limit(self.max_workers)
        run, ran = self.running.timings.read()
        busy_seconds, saturated_seconds = self.running.read_seconds(run.seconds, monotonic())
        busy, queued = len(self.running.since), len(self.queue.since)
        return ExecutorSnapshot(
            name,
            members=int(not staffing.closed or busy + queued > 0),
            submitted=self.submitted.value,
            rejected={reason: count.value for reason, count in self.rejected.items()},
            finished={name: ran[name] + count.value for name, count in zip(OUTCOMES, self._never_ran, strict=True)},
            nested_submits=self.nested_submits.value,
            nested_waits=self.nested_waits.value,
            queue_wait=self.queue.timings.read()[0],
            run=run,
            busy_seconds=busy_seconds,
            saturated_seconds=saturated_seconds,
            queued=queued,
            capacity=self.capacity,
            queue_fullness=ratio(queued, self.capacity),
            workers=staffing.workers,
            busy=busy,
            max_workers=self.max_workers,
            utilization=ratio(busy, self.max_workers),
            oldest_queued_at=self.queue.oldest(),
            oldest_running_at=self.running.oldest(),
            stalled_since=self._moved_at if queued else None,
            workers_with_queued_children=self._count_workers_with_queued_children(),
        )
