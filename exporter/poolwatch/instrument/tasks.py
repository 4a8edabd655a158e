"""The two ways to follow a task: through its future, or by wrapping its callable."""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from time import monotonic
from typing import Any, Generic, TypeVar

from poolwatch.instrument.executor_ledger import ExecutorLedger
from poolwatch.instrument.tallies import CANCELLED, OK, outcome_of
from poolwatch.instrument.workers import WORKERS

T = TypeVar("T")
_leave = WORKERS.pop


def is_shutdown_refusal(error: RuntimeError) -> bool:
    # Not "can't start new thread", which comes after the task has been queued.
    return isinstance(error, BrokenExecutor) or str(error).startswith("cannot schedule new futures")


def settle(ledger: ExecutorLedger, future: Future[Any]) -> None:
    """Book a future that ended where no hook saw it: cancelled, mostly."""
    ledger.finish(future, CANCELLED if future.cancelled() else outcome_of(future.exception()))


class FutureTask:
    """Stands in for the future inside an executor's work item. The caller keeps the real one.

    The books are written before the future is, so whoever sees a result also sees it counted.
    """

    __slots__ = ("future", "ledger")  # Set by whoever makes one: an __init__ would show in the cost of a task.
    future: Any
    ledger: ExecutorLedger

    def set_running_or_notify_cancel(self) -> bool:
        future, ledger = self.future, self.ledger
        if not future.set_running_or_notify_cancel():
            return False
        del future._done_callbacks[0]  # It was there to catch a cancellation, which can no longer come.
        ledger.running.serve(ledger.queue, future, future, monotonic())
        WORKERS[threading.get_ident()] = (ledger, future)
        return True

    def set_result(self, result: object) -> None:
        _leave(threading.get_ident(), None)
        self.ledger.finish(self.future, OK)
        self.future.set_result(result)

    def set_exception(self, error: BaseException) -> None:
        _leave(threading.get_ident(), None)
        self.ledger.finish(self.future, outcome_of(error))
        self.future.set_exception(error)

    def cancel(self) -> bool:
        return bool(self.future.cancel())


class CallableTask(Generic[T]):
    """Counts as queued from now on. A worker thread calls it, or else someone cancels it."""

    __slots__ = ("_call", "_key", "_ledger", "_outcome_of")

    def __init__(
        self, ledger: ExecutorLedger, call: Callable[[], T], outcome: Callable[[BaseException], int] = outcome_of
    ) -> None:
        self._ledger = ledger
        self._call = call
        self._outcome_of = outcome
        self._key = object()
        ledger.accept(self._key)

    def __call__(self) -> T:
        ledger, thread, outcome = self._ledger, threading.get_ident(), OK
        ledger.start(self._key, monotonic())
        outer = WORKERS.get(thread)
        WORKERS[thread] = (ledger, self._key)
        try:
            return self._call()
        except BaseException as error:
            outcome = self._outcome_of(error)
            raise
        finally:
            if outer is None:
                _leave(thread, None)
            else:
                WORKERS[thread] = outer
            ledger.finish(self._key, outcome)

    def cancel(self) -> None:
        """Count it as cancelled, unless it has started."""
        if self._key in self._ledger.queue.since:
            self._ledger.finish(self._key, CANCELLED)
