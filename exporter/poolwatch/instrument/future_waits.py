"""Hooks on futures that a worker submitted, by which a wait on them becomes an edge of the wait-for graph.

`result`, `exception` and `map` wait on a future's condition. `wait` and `as_completed` wait on an event of their own.
"""

import sys
import threading
import weakref
from collections.abc import Collection, Iterable
from concurrent.futures import ALL_COMPLETED, Future
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED
from dataclasses import dataclass
from typing import Any

from poolwatch.instrument.deadlocks import Stuck, waiting
from poolwatch.instrument.executor_ledger import ExecutorLedger
from poolwatch.instrument.workers import WORKERS


def follow_waits(future: Future[Any], ledger: ExecutorLedger) -> None:
    """Call it before any other thread can see the future."""
    future._condition = _Condition(future, ledger)
    future._waiters = _Waiters()


def _ledger_of(future: Future[Any]) -> ExecutorLedger | None:
    return future._condition.ledger if isinstance(future._condition, _Condition) else None


def _never_ends(future: Future[Any], stuck: Stuck) -> bool:
    ledger = _ledger_of(future)
    return ledger is not None and stuck.task(ledger, future)


def _has_told_its_waiters(future: Future[Any]) -> bool:
    # A future changes state and tells its waiters under one lock. A scrape must not queue for it.
    if not future._condition.acquire(blocking=False):
        return False
    try:
        return future._state in (FINISHED, CANCELLED_AND_NOTIFIED)
    finally:
        future._condition.release()


def _count_nested_wait(futures: Iterable[Future[Any]]) -> None:
    worker = WORKERS.get(threading.get_ident())
    if worker is not None and any(_ledger_of(future) is worker[0] for future in futures):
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


class _Condition(threading.Condition):
    def __init__(self, future: Future[Any], ledger: ExecutorLedger) -> None:
        super().__init__()
        self._future = weakref.ref(future)
        self.ledger = ledger

    def wait(self, timeout: float | None = None) -> bool:
        future = self._future()
        futures = () if future is None else (future,)
        _count_nested_wait(futures)
        if timeout is not None:  # It will end, so it is starvation at worst.
            return super().wait(timeout)
        with waiting(_WaitForAll(futures)):
            return super().wait()


class _Event(threading.Event):
    def __init__(self, futures: Collection[Future[Any]], needs_all: bool) -> None:
        super().__init__()
        self._futures = futures
        self._needs_all = needs_all
        _count_nested_wait(futures)

    def wait(self, timeout: float | None = None) -> bool:
        if timeout is not None or self.is_set():
            return super().wait(timeout)
        futures = tuple(self._futures)
        with waiting(_WaitForAll(futures) if self._needs_all else _WaitForAny(futures, self)):
            return super().wait()


class _Waiters(list[Any]):
    __slots__ = ()

    def append(self, waiter: Any) -> None:
        # The caller, _create_and_install_waiters, holds every future's lock, so nobody has set the event yet.
        # Only it knows the whole set, which may include futures that are not followed.
        if not isinstance(waiter.event, _Event):
            caller = sys._getframe(1).f_locals
            if "fs" in caller:
                waiter.event = _Event(caller["fs"], needs_all=caller.get("return_when") == ALL_COMPLETED)
        super().append(waiter)
