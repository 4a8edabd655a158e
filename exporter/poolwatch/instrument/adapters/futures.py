"""What the thread and process pools of concurrent.futures have in common."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from time import monotonic
from types import SimpleNamespace
from typing import Any

from poolwatch.instrument.executor_ledger import ExecutorLedger
from poolwatch.instrument.future_waits import follow_waits
from poolwatch.instrument.hooking import become, require
from poolwatch.instrument.tasks import FutureTask, is_shutdown_refusal, settle

require(Future(), "_condition", "_done_callbacks", "_state", "_waiters")


def stand_in_for(queue: Any, put: Callable[[Any], None]) -> SimpleNamespace:
    """Threads that started before `watch` hold the real queue, so everything must still go through that one."""
    return SimpleNamespace(put=put, get=queue.get, get_nowait=queue.get_nowait, qsize=queue.qsize, empty=queue.empty)


def intake(
    ledger: ExecutorLedger,
    new_task: Callable[[], FutureTask],
    enqueue: Callable[[Any], object],
    on_wake_up: Callable[[], None] = lambda: None,
) -> Callable[[Any], None]:
    """Returns a `put` that first books each work item, which no other thread has seen yet."""

    on_cancel = partial(settle, ledger)

    def put(item: Any) -> None:
        if item is None:  # It wakes a worker, to exit.
            on_wake_up()
        else:
            task = new_task()
            task.future = future = item.future
            task.ledger = ledger
            item.future = task
            # Not add_done_callback, which would take the future's lock and over-allocate the list.
            future._done_callbacks = [on_cancel]
            if ledger.accept(future) is not None:
                follow_waits(future, ledger)
        enqueue(item)

    return put


def adopt(item: Any, task: FutureTask, ledger: ExecutorLedger) -> Any:
    """Book a work item from before `watch`, whose worker may be reading it right now. Its ages count from now."""
    future: Any = item.future
    task.future, task.ledger = future, ledger
    ledger.accept(future, adopted=True)
    with future._condition:
        future._done_callbacks = [id, *future._done_callbacks]  # A harmless one, for the task to remove as it starts.
    item.future = task
    future.add_done_callback(partial(settle, ledger))
    return future


def adopt_as_running(ledger: ExecutorLedger, future: Future[Any]) -> None:
    ledger.start(future, monotonic())
    if future.done():
        settle(ledger, future)  # It ended while on its way from queued to running, where its callback missed it.


def count_refusals(executor: Any, ledger: ExecutorLedger) -> None:
    base: Any = type(executor)
    base_submit = base.submit

    class Watched(base):
        def submit(*args: Any, **kwargs: Any) -> Any:
            try:
                return base_submit(*args, **kwargs)
            except RuntimeError as error:
                if is_shutdown_refusal(error):
                    ledger.rejected["shutdown"].add()
                raise

    become(executor, Watched)
