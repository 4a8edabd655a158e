"""multiprocessing's Pool and ThreadPool. A task is one call of `apply`, or one chunk of a `map` or `imap`.

A thread tells when it starts a task. Nothing is sent to a child process, which may have no poolwatch to import.
"""

import heapq
import threading
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache
from time import monotonic
from types import CodeType
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import HOOK_FILE, Function, patch, require
from poolwatch.model.application import ExecutorSnapshot
from poolwatch.runtime.process import PROCESS
from poolwatch.runtime.threads import new_lock
from poolwatch.tracking.counters import CANCELLED, OK, outcome_of
from poolwatch.tracking.executors import ExecutorState, ExecutorTracker
from poolwatch.tracking.tracker import intercept, tracker_at, tracker_of

Key = tuple[int, int]  # The job's number, and the task's within it.
Task = tuple[int, int, Function, Any, Any]  # Then the function and its arguments.


def _state(pool: Any) -> ExecutorState:
    return ExecutorState(pool._processes, len(pool._pool), closed=pool._state != "RUN")


class _Tracker(ExecutorTracker):
    def __init__(self, pool: Any) -> None:
        super().__init__(pool, _state)
        self._earlier_jobs = set(pool._cache.copy())

    def submit(self, key: Key) -> None:
        self.accept(key)

    def feed(self, tasks: Iterator[Task], job: int, submitted: int) -> Iterator[Task]:
        """The pool's own thread draws a job's tasks from this. Those of an `imap` are known only as they are drawn."""
        drawn = 0
        for task in tasks:
            if (drawn := drawn + 1) > submitted:
                self.submit((job, task[1]))
            yield task
        for index in range(drawn, submitted):  # The iterable was shorter than its length.
            self.settle((job, index), CANCELLED)

    def settle(self, key: Key, outcome: int) -> None:
        self.finish(key, outcome)

    def cancel_all(self) -> None:
        for key in self.queue.since.copy():
            self.finish(key, CANCELLED)

    def snapshot(self, name: str) -> ExecutorSnapshot:
        self._earlier_jobs = {job for job in self._earlier_jobs if job in getattr(self.pool(), "_cache", ())}
        return replace(super().snapshot(name), unseen=bool(self._earlier_jobs))


class _ThreadTracker(_Tracker):
    def reporting(self, key: Hashable, function: Function) -> Function:
        def run(*args: Any, **kwargs: Any) -> Any:
            thread, outcome = threading.get_ident(), OK
            self.start(key, monotonic())
            PROCESS.workers[thread] = (self, key)
            try:
                return function(*args, **kwargs)
            except BaseException as error:
                outcome = outcome_of(error)
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # Without this frame.
                raise
            finally:
                PROCESS.workers.pop(thread, None)
                self.finish(key, outcome)

        run.__code__ = _hidden(run.__code__)
        return run

    def feed(self, tasks: Iterator[Task], job: int, submitted: int) -> Iterator[Task]:
        for _, index, function, args, kwargs in super().feed(tasks, job, submitted):
            yield job, index, self.reporting((job, index), function), args, kwargs


class _ProcessTracker(_Tracker):
    """The children take tasks in the order of their keys, so each starts as soon as a worker is free for it."""

    def reset(self) -> None:
        super().reset()
        self._next: list[Key] = []
        self._events: deque[tuple[Key, int | None]] = deque()  # With no outcome, it has just been submitted.
        self._applying = new_lock()

    def submit(self, key: Key) -> None:
        self.accept(key)
        self._note(key, None)

    def settle(self, key: Key, outcome: int) -> None:
        self._note(key, outcome)

    def _note(self, key: Key, outcome: int | None) -> None:
        """One thread applies the events of all, or a task could end while another thread was starting it."""
        self._events.append((key, outcome))
        while self._events and self._applying.acquire(blocking=False):
            try:
                while self._events:
                    self._apply(*self._events.popleft())
            finally:
                self._applying.release()

    def _apply(self, key: Key, outcome: int | None) -> None:
        if outcome is None:
            heapq.heappush(self._next, key)
        else:
            self.start(key, monotonic())  # It may have overtaken one that was lost with its worker.
            self.finish(key, outcome)
        while self._next and not self.running.full:
            self.start(heapq.heappop(self._next), monotonic())

    def cancel_all(self) -> None:
        for key in self.running.since.copy():
            self.finish(key, CANCELLED)
        super().cancel_all()


@cache
def _hidden(code: CodeType) -> CodeType:
    return code.replace(co_filename=HOOK_FILE)


def _apply(tracker: _Tracker, apply: Function, pool: Any, function: Function, *more: Any) -> Any:
    if isinstance(tracker, _ThreadTracker) and pool._state == "RUN":
        tracker.accept(key := object())
        function = tracker.reporting(key, function)
    return apply(pool, function, *more)


def _hook_result(construct: Function) -> Function:
    """Only here is a job's number known before a child can have run it."""

    def __init__(result: Any, pool: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(result, pool, *args, **kwargs)
        if isinstance(tracker := tracker_at(id(pool)), _ProcessTracker) and type(result).__name__ == "ApplyResult":
            tracker.submit((result._job, 0))

    return __init__


def _generate(tracker: _Tracker, generate: Function, pool: Any, job: int, *more: Any) -> Iterator[Task]:
    chunks = getattr(pool._cache.get(job), "_number_left", 0)
    for index in range(chunks):
        tracker.submit((job, index))
    return tracker.feed(generate(pool, job, *more), job, chunks)


def _set(tracker: _Tracker, set_result: Function, result: Any, index: int, reply: tuple[bool, Any]) -> None:
    succeeded, value = reply
    tracker.settle((result._job, index), OK if succeeded else outcome_of(value))
    set_result(result, index, reply)


def _check_running(tracker: _Tracker, check: Function, pool: Any) -> None:
    if pool._state != "RUN":
        tracker.rejected["shutdown"].add()
    check(pool)


def _terminate(tracker: _Tracker, terminate: Function, pool: Any) -> None:
    terminate(pool)
    tracker.cancel_all()


def _track(pool: Any) -> Trackers:
    from multiprocessing.pool import ApplyResult, IMapIterator, IMapUnorderedIterator, MapResult, Pool, ThreadPool

    require(pool, "_cache", "_processes", "_pool", "_state")
    for kind in (ApplyResult, MapResult, IMapIterator, IMapUnorderedIterator):
        intercept(kind, "_set", _set, tracked_by="_pool")
    intercept(Pool, "terminate", _terminate)
    intercept(Pool, "_check_running", _check_running)
    intercept(Pool, "_guarded_task_generation", _generate)
    intercept(Pool, "apply_async", _apply)
    patch(ApplyResult, "__init__", _hook_result)
    return [tracker_of(pool, _ThreadTracker if isinstance(pool, ThreadPool) else _ProcessTracker)]


INTEGRATION = Integration(pools=(PoolClass("multiprocessing.pool", "Pool", _track),))
