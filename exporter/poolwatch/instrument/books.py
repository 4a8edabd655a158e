"""Every ledger that one registry reports, merged by name."""

import os
import threading
import weakref
from collections import Counter
from dataclasses import replace
from typing import Any

from poolwatch.instrument.connection_ledger import ConnectionLedger
from poolwatch.instrument.deadlocks import deadlocked_pools
from poolwatch.instrument.executor_ledger import ExecutorLedger
from poolwatch.instrument.ledger import Ledger
from poolwatch.instrument.names import check_name
from poolwatch.instrument.operation_ledger import OperationLedger
from poolwatch.instrument.process import collection_timer, read_process
from poolwatch.instrument.workers import WORKERS
from poolwatch.model.application import (
    ApplicationSnapshot,
    ConnectionPoolSnapshot,
    EventLoopSnapshot,
    ExecutorSnapshot,
    OperationSnapshot,
)
from poolwatch.model.labels import MAX_NAMES, OTHER
from poolwatch.model.merging import N, Named, merge, merge_by_name, retire

_ALL: "weakref.WeakSet[Books]" = weakref.WeakSet()


class Books:
    def __init__(self) -> None:
        self.operations: dict[str, OperationLedger] = {}
        self._ledgers: dict[Ledger[Any], str] = {}  # With the label that each is reported under.
        self._labels: dict[type, set[str]] = {}
        self._sweep_at = 0
        self._forget_the_past()
        collection_timer()
        _ALL.add(self)

    def _forget_the_past(self) -> None:
        # So that a pool recreated under a name continues its counters.
        self._retired: dict[tuple[type, str], Named] = {}
        # Only readers wait for it. The application's threads never do.
        self._reading = threading.RLock()

    def _label(self, kind: type, name: str) -> str:
        labels = self._labels.setdefault(kind, set())
        if name not in labels and len(labels) >= MAX_NAMES:
            return OTHER
        labels.add(name)
        return name

    def add(self, ledger: Ledger[Any], name: str, *, provisional: bool = False) -> None:
        """A ledger keeps its first name, unless that was provisional and this one is not."""
        if not ledger.name or (ledger.name_is_provisional and not provisional):
            ledger.name, ledger.name_is_provisional = name, provisional
        self._ledgers[ledger] = self._label(type(ledger), ledger.name)
        # Bounds memory where pools come and go and nobody scrapes.
        if len(self._ledgers) > self._sweep_at and self._reading.acquire(blocking=False):
            try:
                self._retire_finished()
            finally:
                self._reading.release()

    def operation(self, name: str) -> OperationLedger:
        if isinstance(name, str) and name in self.operations:
            return self.operations[name]
        check_name(name)
        label = self._label(OperationLedger, name)
        if label not in self.operations:
            self.add(self.operations.setdefault(label, OperationLedger(self)), label)
        return self.operations[label]

    def _retire_finished(self) -> None:
        for ledger in self._ledgers.copy():
            if ledger.finished and (label := self._ledgers.pop(ledger, None)):
                totals = retire(ledger.snapshot(label))
                earlier = self._retired.get((type(totals), label))
                self._retired[type(totals), label] = merge([earlier, totals]) if earlier else totals
        self._sweep_at = 2 * len(self._ledgers) + 16

    def snapshot(self, *, with_process: bool = True) -> ApplicationSnapshot:
        with self._reading:
            self._retire_finished()
            ledgers = self._ledgers.copy()
            snapshots = {ledger: ledger.snapshot(label) for ledger, label in ledgers.items()}
            everything = list(self._retired.values())
        _link_executors(snapshots)
        everything += (one if one.members else retire(one) for one in snapshots.values())

        def merged(kind: type[N]) -> tuple[N, ...]:
            return merge_by_name(one for one in everything if isinstance(one, kind))

        return ApplicationSnapshot(
            executors=merged(ExecutorSnapshot),
            connection_pools=merged(ConnectionPoolSnapshot),
            operations=merged(OperationSnapshot),
            event_loops=merged(EventLoopSnapshot),
            processes=(read_process(),) if with_process else (),
        )


def _link_executors(snapshots: dict[Ledger[Any], Any]) -> None:
    """Add to each executor what depends on other pools."""
    workers = WORKERS.copy()
    waiting_for: dict[ExecutorLedger, Counter[str]] = {}
    for ledger, pool in snapshots.items():
        if isinstance(ledger, ConnectionLedger) and pool.waiters:
            for thread in ledger.waiting_threads() & workers.keys():
                waiting_for.setdefault(workers[thread][0], Counter())[pool.name] += 1
    for executor in waiting_for.keys() & snapshots.keys():
        snapshots[executor] = replace(snapshots[executor], workers_waiting_for=dict(waiting_for[executor]))
    for executor in deadlocked_pools() & snapshots.keys():
        snapshots[executor] = replace(snapshots[executor], deadlocked=True)


def _after_fork() -> None:
    for books in list(_ALL):
        books._forget_the_past()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
