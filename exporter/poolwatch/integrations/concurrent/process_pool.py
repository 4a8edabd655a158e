"""ProcessPoolExecutor. Nothing is sent to its children, which may have no poolwatch to import."""

from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from time import monotonic
from typing import Any

from poolwatch.hooks.patching import require
from poolwatch.integrations.concurrent import tasks
from poolwatch.tracking.executors import ExecutorState
from poolwatch.tracking.tracker import tracker_at, tracker_of


class _ProcessTracker(tasks.FutureTracker):
    """A future claims to run once it is in the call queue, which holds more tasks than there are workers.

    That queue is first in, first out, so each task in it starts as soon as a worker is free.
    """

    def reset(self) -> None:
        super().reset()
        self._sent: deque[Hashable] = deque()

    def dequeued(self, future: Hashable) -> None:
        self._sent.append(future)
        self._fill()

    def settled_elsewhere(self, future: Hashable, outcome: int) -> None:
        if future in self.running.since:
            tasks.forget(future)
        self.finish(future, outcome)
        self._fill()

    def _fill(self) -> None:
        with suppress(IndexError):
            while not self.running.full:
                self.start(self._sent.popleft(), monotonic())


def _state(executor: Any) -> ExecutorState:
    closed = bool(executor._shutdown_thread or executor._broken)
    queued = 0 if closed else tasks.queue_length(executor._work_ids)
    return ExecutorState(executor._max_workers, len(executor._processes or ()), closed, queued)


def track(executor: Any) -> list[tasks.FutureTracker]:
    from concurrent.futures import process

    if tracker := tracker_at(id(executor)):
        return [tracker]
    require(executor, "_work_ids", "_pending_work_items", "_processes", "_max_workers", "_shutdown_thread", "_broken")
    require(executor, "_shutdown_lock")
    tasks.install(process.ProcessPoolExecutor, process._WorkItem)
    with executor._shutdown_lock:  # No task is submitted meanwhile.
        tracker = tracker_of(executor, lambda one: _ProcessTracker(one, _state))
        for item in executor._pending_work_items.copy().values():
            tasks.adopt(item, tracker, may_be_running=False)
            if item.future.running():
                tracker.dequeued(item.future)
    return [tracker]
