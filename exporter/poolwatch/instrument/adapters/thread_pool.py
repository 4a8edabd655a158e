"""concurrent.futures.ThreadPoolExecutor, hooked where it queues a work item."""

import gc
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import thread
from typing import Any

from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.adapters.futures import adopt, adopt_as_running, count_refusals, intake, stand_in_for
from poolwatch.instrument.executor_ledger import ExecutorLedger, Staffing
from poolwatch.instrument.gil import has_gil
from poolwatch.instrument.hooking import once, require
from poolwatch.instrument.tasks import FutureTask


class _CountsRefusals:
    """Takes the place of `_broken` at shutdown, which holds the lock under which each later submit tests it, once."""

    def __init__(self, ledger: ExecutorLedger) -> None:
        self._ledger = ledger

    def __bool__(self) -> bool:
        self._ledger.rejected["shutdown"].add()
        return False


def _staffing(executor: Any) -> Staffing:
    return Staffing(
        executor._max_workers, len(executor._threads), closed=executor._shutdown or isinstance(executor._broken, str)
    )


def _queued_items(queue: Any) -> Iterator[Any]:
    # Taking them out and putting them back could reorder them. SimpleQueue holds them directly or in one list.
    for held in gc.get_referents(queue):
        yield from (
            item for item in (held[:] if isinstance(held, list) else [held]) if isinstance(item, thread._WorkItem)
        )


def _running_items(executor: Any) -> Iterator[Any]:
    tops = sys._current_frames() if executor._threads and has_gil() else {}  # Without it, this could crash.
    for ident in tops.keys() & {worker.ident for worker in executor._threads}:
        for frame, _ in traceback.walk_stack(tops[ident]):
            if frame.f_code is thread._WorkItem.run.__code__ and (item := frame.f_locals.get("self")):
                yield item


def _adopt_earlier_tasks(executor: Any, ledger: ExecutorLedger) -> None:
    # In this order, so that an item that moves from the queue to a worker meanwhile is still found.
    for item in dict.fromkeys([*_queued_items(executor._work_queue), *_running_items(executor)]):
        future = adopt(item, FutureTask(), ledger)
        if future.running():
            adopt_as_running(ledger, future)


@once
def hook(executor: Any) -> ExecutorLedger:
    require(executor, "_work_queue", "_shutdown_lock", "_max_workers", "_threads", "_shutdown", "_broken")
    ledger = ExecutorLedger(executor, _staffing)
    # Wrapping submit adds a fifth to the cost of watching. A pool needs it only if it can refuse without a shutdown().
    wraps_submit = executor._shutdown or getattr(executor, "_initializer", "unknown") is not None

    def on_wake_up() -> None:
        if not wraps_submit and (stopping := ledger.pool()) is not None:
            stopping._broken = _CountsRefusals(ledger)

    with executor._shutdown_lock:
        _adopt_earlier_tasks(executor, ledger)
        queue = executor._work_queue
        executor._work_queue = stand_in_for(queue, intake(ledger, FutureTask, queue.put, on_wake_up))
        if wraps_submit:
            count_refusals(executor, ledger)
    return ledger


def attach(executor: Any) -> Ledgers:
    return [hook(executor)]
