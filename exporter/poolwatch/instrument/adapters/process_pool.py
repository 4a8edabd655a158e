"""concurrent.futures.ProcessPoolExecutor, hooked where it queues a work item's id."""

import os
import threading
import weakref
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.adapters.futures import adopt, adopt_as_running, count_refusals, intake, stand_in_for
from poolwatch.instrument.executor_ledger import ExecutorLedger, Staffing
from poolwatch.instrument.hooking import once, require
from poolwatch.instrument.start_board import StartBoard
from poolwatch.instrument.tallies import OK, outcome_of
from poolwatch.instrument.tasks import FutureTask
from poolwatch.model.application import ExecutorSnapshot


def _staffing(executor: Any) -> Staffing:
    closed = bool(executor._shutdown_thread or executor._broken)
    return Staffing(executor._max_workers, len(executor._processes or ()), closed)


class _ProcessLedger(ExecutorLedger):
    def __init__(self, executor: object, board: StartBoard) -> None:
        super().__init__(executor, _staffing)
        self._board = weakref.ref(board)  # Its file goes with the executor and its last task.

    def clear(self) -> None:
        super().clear()
        self._sent: dict[Future[Any], tuple[int, float]] = {}  # To the call queue: with which slot, and when.
        self._catching_up = threading.RLock()  # Only the executor's own service threads wait for it.

    def send(self, future: Future[Any], slot: int) -> None:
        self._sent[future] = (slot, monotonic())

    def receive(self, future: Future[Any], outcome: int) -> None:
        with self._catching_up:
            self._catch_up()
            if (sent := self._sent.pop(future, None)) and (board := self._board()):
                board.release(sent[0])
            self.finish(future, outcome)

    def _catch_up(self) -> None:
        starts = board.read() if (board := self._board()) and self._sent else []
        for future, (slot, sent_at) in self._sent.copy().items():
            if slot < len(starts) and starts[slot] >= sent_at:
                self.start(future, starts[slot])

    def snapshot(self, name: str) -> ExecutorSnapshot:
        if self._catching_up.acquire(blocking=False):
            try:
                self._catch_up()
            finally:
                self._catching_up.release()
        return super().snapshot(name)


class _ProcessTask(FutureTask):
    __slots__ = ("_board", "_item")
    ledger: _ProcessLedger

    def __init__(self, item: Any, board: StartBoard) -> None:
        self._item = weakref.ref(item)
        self._board = board

    def set_running_or_notify_cancel(self) -> bool:
        if sending := bool(self.future.set_running_or_notify_cancel()):
            self.ledger.send(self.future, self._board.reserve(self._item()))
        return sending

    def set_result(self, result: object) -> None:
        self.ledger.receive(self.future, OK)
        self.future.set_result(result)

    def set_exception(self, error: BaseException) -> None:
        self.ledger.receive(self.future, outcome_of(error))
        self.future.set_exception(error)


@once
def _hook(executor: Any) -> ExecutorLedger:
    require(executor, "_work_ids", "_pending_work_items", "_processes", "_max_workers", "_shutdown_thread", "_broken")
    require(executor, "_shutdown_lock")
    if not hasattr(os, "pread"):
        raise UnsupportedPoolError("a ProcessPoolExecutor can be watched only on Unix")
    try:
        board = StartBoard()
    except OSError as error:
        raise UnsupportedPoolError(f"watching a ProcessPoolExecutor needs a temporary file: {error}") from error
    ledger = _ProcessLedger(executor, board)
    ids, items = executor._work_ids, executor._pending_work_items

    def put(work_id: int) -> None:
        item = items.get(work_id)  # None if the pool has just broken, and dropped it.
        intake(ledger, partial(_ProcessTask, item, board), lambda _: ids.put(work_id))(item)

    with executor._shutdown_lock:
        for position, item in enumerate(items.copy().values()):
            future = adopt(item, _ProcessTask(item, board), ledger)
            if future.running() and position < executor._max_workers:
                adopt_as_running(ledger, future)
        executor._work_ids = stand_in_for(ids, put)
        count_refusals(executor, ledger)
    return ledger


def attach(executor: Any) -> Ledgers:
    return [_hook(executor)]
