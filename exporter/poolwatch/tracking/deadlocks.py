"""Proof of starvation deadlock, from a wait-for graph in which anything unknown counts as progress."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Protocol

from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.executors import ExecutorTracker, Worker


class Stuck:
    """A supposition that these workers never move again."""

    def __init__(self, workers: set[Worker]) -> None:
        self._workers = workers
        per_pool = Counter(tracker for tracker, _ in workers)
        self.pools = {tracker for tracker, count in per_pool.items() if count >= tracker.running.limit}

    def task(self, tracker: ExecutorTracker, key: Hashable) -> bool:
        return (tracker, key) in self._workers or (tracker in self.pools and key in tracker.queue.since)


class Wait(Protocol):
    def is_endless(self, stuck: Stuck) -> bool: ...


# Each waiter publishes its own edge. Reading other threads' frames instead can crash a free-threaded interpreter.
_WAITS = PROCESS.waits


@contextmanager
def waiting(wait: Wait) -> Iterator[None]:
    """Publish that this thread, if it is a worker, waits with no timeout. Each wait needs a new Wait."""
    worker = PROCESS.workers.get(threading.get_ident())
    if worker is None:
        yield
        return
    _WAITS[worker] = wait
    try:
        yield
    finally:
        _WAITS.pop(worker, None)


def _endless(waits: dict[Worker, Wait]) -> dict[Worker, Wait]:
    """Suppose that all are stuck, and acquit those who could move until no more can be."""
    while (stuck := Stuck(set(waits))).pools:
        remaining = {worker: wait for worker, wait in waits.items() if wait.is_endless(stuck)}
        if len(remaining) == len(waits):
            return waits
        waits = remaining
    return {}


def deadlocked_pools() -> set[ExecutorTracker]:
    suspects = _endless(_WAITS.copy())
    # The first pass read a moving picture. Only those still in the very same wait have stood still throughout.
    unmoved = {worker: wait for worker, wait in suspects.items() if _WAITS.get(worker) is wait}
    return Stuck(set(_endless(unmoved))).pools
