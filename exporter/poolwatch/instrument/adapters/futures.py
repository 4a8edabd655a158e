"""What the thread and process pools of concurrent.futures have in common."""

from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures._base import FINISHED
from time import monotonic
from typing import Any

from poolwatch.instrument.executor_ledger import ExecutorLedger
from poolwatch.instrument.future_waits import follow_waits
from poolwatch.instrument.hooking import become, require
from poolwatch.instrument.tasks import FutureTask, is_shutdown_refusal, settle

require(Future(), "_condition", "_done_callbacks", "_state", "_waiters")


def admitter(ledger: ExecutorLedger) -> Callable[[Future[Any]], None]:
    """Returns a function that books a new future, which no other thread has seen yet."""

    def on_done(future: Future[Any]) -> None:
        if future._state is not FINISHED or future in ledger.queue.since:
            settle(ledger, future)

    def admit(future: Any) -> None:
        # Not add_done_callback, which would take the future's lock and over-allocate the list.
        future._done_callbacks = [on_done]
        if ledger.accept(future) is not None:
            follow_waits(future, ledger)

    return admit


def adopt(item: Any, task: FutureTask) -> None:
    """Book a work item from before `watch`, whose worker may be reading it right now. Its ages count from now."""
    ledger, future = task.ledger, task.future
    ledger.accept(future, adopted=True)
    item.future = task
    future.add_done_callback(lambda _: settle(ledger, future))


def adopt_as_running(ledger: ExecutorLedger, future: Future[Any]) -> None:
    ledger.start(future, monotonic())
    if future.done():
        settle(ledger, future)  # It ended while on its way from queued to running, where its callback missed it.


def count_refusals(executor: Any, ledger: ExecutorLedger) -> None:
    base: Any = type(executor)
    base_submit = base.submit

    class Watched(base):
        def submit(self, /, *args: Any, **kwargs: Any) -> Any:
            try:
                return base_submit(self, *args, **kwargs)
            except RuntimeError as error:
                if is_shutdown_refusal(error):
                    ledger.rejected["shutdown"].add()
                raise

    become(executor, Watched)
