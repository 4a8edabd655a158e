"""Hooks by which a worker's wait on a future becomes an edge of the wait-for graph.

`result`, `exception` and `map` wait on the future itself. `wait` and `as_completed` wait on an event of their own.
"""

import threading
from collections.abc import Collection, Iterable
from concurrent.futures import ALL_COMPLETED, Future, _base
from dataclasses import dataclass
from typing import Any

from poolwatch.hooks.patching import Function, hide_frames, patch
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.deadlocks import Stuck, waiting

_TASKS, _WORKERS = PROCESS.futures, PROCESS.workers


def _never_ends(future: Future[Any], stuck: Stuck) -> bool:
    task = _TASKS.get(future)
    return task is not None and stuck.task(task.tracker, future)


def _has_told_its_waiters(future: Future[Any]) -> bool:
    # A future changes state and tells its waiters under one lock. A scrape must not queue for it.
    if not future._condition.acquire(blocking=False):
        return False
    try:
        return future._state in (_base.FINISHED, _base.CANCELLED_AND_NOTIFIED)
    finally:
        future._condition.release()


def _count_nested_wait(futures: Iterable[Future[Any]]) -> None:
    worker = _WORKERS.get(threading.get_ident())
    if worker and any((task := _TASKS.get(future)) is not None and task.tracker is worker[0] for future in futures):
        worker[0].nested_waits.add()


@dataclass(frozen=True, slots=True)
class _WaitForAll:
    futures: Collection[Future[Any]]

    def is_endless(self, stuck: Stuck) -> bool:
        return any(_never_ends(future, stuck) for future in self.futures)


@dataclass(frozen=True, slots=True)
class _WaitForAny:
    futures: Collection[Future[Any]]
    event: threading.Event

    def is_endless(self, stuck: Stuck) -> bool:
        pending = [future for future in self.futures if not _has_told_its_waiters(future)]
        return bool(pending) and all(_never_ends(future, stuck) for future in pending) and not self.event.is_set()


class _Event(threading.Event):
    def __init__(self, futures: Collection[Future[Any]], needs_all: bool) -> None:
        super().__init__()
        self._futures = futures
        self._needs_all = needs_all

    def wait(self, timeout: float | None = None) -> bool:
        if timeout is not None or self.is_set():
            return super().wait(timeout)
        futures = tuple(self._futures)
        with waiting(_WaitForAll(futures) if self._needs_all else _WaitForAny(futures, self)):
            return super().wait()


def _hook_wait(call: Function) -> Function:
    def result(self: Any, timeout: float | None = None) -> Any:
        try:
            if self in _TASKS and threading.get_ident() in _WORKERS:
                _count_nested_wait((self,))
                if timeout is None:  # With a timeout it will end, so it is starvation at worst.
                    with waiting(_WaitForAll((self,))):
                        return call(self)
            return call(self, timeout)
        except BaseException as error:
            hide_frames(error)
            self = None  # As the original does, to break the cycle through its exception.
            raise

    return result


def _hook_waiters(create: Function) -> Function:
    def create_waiter(futures: Collection[Future[Any]], return_when: str) -> Any:
        waiter = create(futures, return_when)
        if threading.get_ident() in _WORKERS:  # The caller holds every future's lock, so nobody has set the event yet.
            _count_nested_wait(futures)
            waiter.event = _Event(futures, needs_all=return_when == ALL_COMPLETED)
        return waiter

    return create_waiter


def install() -> None:
    patch(Future, "result", _hook_wait, direct=True)
    patch(Future, "exception", _hook_wait, direct=True)
    patch(_base, "_create_and_install_waiters", _hook_waiters, direct=True)
