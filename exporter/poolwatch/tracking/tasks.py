"""Following a task by wrapping its callable, for an executor that has no futures."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import Generic, TypeVar

from poolwatch.hooks.patching import hide_frames
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.counters import CANCELLED, OK, class_name, outcome_of_task
from poolwatch.tracking.executors import ExecutorTracker

T = TypeVar("T")
_WORKERS = PROCESS.workers


class CallableTask(Generic[T]):
    """Counts as queued from now on. A worker thread calls it, or else someone cancels it."""

    __slots__ = ("_call", "_key", "_outcome_of", "_tracker")

    def __init__(
        self, tracker: ExecutorTracker, call: Callable[[], T], outcome: Callable[[BaseException], int] = outcome_of_task
    ) -> None:
        self._tracker = tracker
        self._call = call
        self._outcome_of = outcome
        self._key = object()
        tracker.accept(self._key)

    def __call__(self) -> T:
        tracker, thread, outcome = self._tracker, threading.get_ident(), OK
        tracker.start(self._key, monotonic())
        outer = _WORKERS.get(thread)
        _WORKERS[thread] = (tracker, self._key)
        try:
            return self._call()
        except BaseException as error:
            if (outcome := self._outcome_of(error)) != OK:
                tracker.errors.add(class_name(error))
            hide_frames(error)
            raise
        finally:
            if outer is None:
                _WORKERS.pop(thread, None)
            else:
                _WORKERS[thread] = outer
            tracker.finish(self._key, outcome)

    def cancel(self) -> None:
        """Count it as cancelled, unless it has started."""
        if self._key in self._tracker.queue.since:
            self._tracker.finish(self._key, CANCELLED)
