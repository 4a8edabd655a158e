"""Trackers that are reported together, merged by name."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from poolwatch.model.application import ApplicationSnapshot, application_of
from poolwatch.model.labels import MAX_NAMES, OTHER
from poolwatch.model.merging import Named, merge, retire
from poolwatch.runtime.process import PROCESS
from poolwatch.runtime.threads import new_lock
from poolwatch.tracking.connections import ConnectionTracker
from poolwatch.tracking.deadlocks import deadlocked_pools
from poolwatch.tracking.executors import ExecutorTracker
from poolwatch.tracking.names import check_name
from poolwatch.tracking.operations import OperationTracker
from poolwatch.tracking.requests import requests_under_way
from poolwatch.tracking.tracker import Tracker
from poolwatch.tracking.usage import CollectionTimer


class _Retired(NamedTuple):
    """Replaced whole, so that a reader needs no lock."""

    totals: dict[tuple[type, str], Named]  # So that a pool recreated under a name continues its counters.
    latest: frozenset[Tracker[Any]] = frozenset()  # In the totals, and perhaps not yet removed from the registry.


class Registry:
    def __init__(self, parent: "Registry | None" = None) -> None:
        """The parent gets every tracker that this one gets."""
        self.operations: dict[str, OperationTracker] = {}
        self._parent = parent
        self._trackers: dict[Tracker[Any], str] = {}  # With the label that each is reported under.
        self._labels: dict[type, set[str]] = {}
        self._sweep_at = 0
        self._retired = _Retired({})
        self._retiring = new_lock()  # Never waited for.

    @property
    def trackers(self) -> list[Tracker[Any]]:
        return list(self._trackers.copy())

    def after_fork(self) -> None:
        self._retired, self._retiring = _Retired({}), new_lock()
        for tracker in self._trackers.copy():
            tracker.reset()

    def _label(self, kind: type, name: str) -> str:
        labels = self._labels.setdefault(kind, set())
        if name not in labels and len(labels) >= MAX_NAMES:
            return OTHER
        labels.add(name)
        return name

    def add(self, tracker: Tracker[Any], name: str, *, provisional: bool = False) -> None:
        """A tracker keeps its first name, unless that was provisional and this one is not."""
        if not tracker.name or (tracker.name_is_provisional and not provisional):
            tracker.name, tracker.name_is_provisional = name, provisional
        self._trackers[tracker] = self._label(tracker.kind, tracker.name)
        if len(self._trackers) > self._sweep_at:  # Bounds memory where pools come and go and nobody scrapes.
            self._retire_finished()
        if self._parent:
            self._parent.add(tracker, name, provisional=provisional)

    def operation(self, name: str) -> OperationTracker:
        if isinstance(name, str) and name in self.operations:
            return self.operations[name]
        check_name(name)
        label = self._label(OperationTracker.kind, name)
        if label not in self.operations:
            self.add(self.operations.setdefault(label, OperationTracker(self)), label)
        return self.operations[label]

    def _retire_finished(self) -> None:
        if not self._retiring.acquire(blocking=False):
            return
        try:
            if finished := {tracker: label for tracker, label in self._trackers.copy().items() if tracker.finished}:
                totals = self._retired.totals.copy()
                for tracker, label in finished.items():
                    last, earlier = retire(tracker.snapshot(label)), totals.get((tracker.kind, label))
                    totals[tracker.kind, label] = merge([earlier, last]) if earlier else last
                self._retired = _Retired(totals, frozenset(finished))
                for tracker in finished:
                    del self._trackers[tracker]
                self._retired = _Retired(totals)
            self._sweep_at = 2 * len(self._trackers) + 16
        finally:
            self._retiring.release()

    def snapshot(self) -> ApplicationSnapshot:
        under_way = requests_under_way(self if self._parent else None)
        self._retire_finished()
        while True:
            retired, trackers = self._retired, self._trackers.copy()
            if retired is self._retired:
                break
        snapshots = {one: one.snapshot(label) for one, label in trackers.items() if one not in retired.latest}
        _link_executors(snapshots)
        live = (one if one.members else retire(one) for one in snapshots.values())
        return application_of([*retired.totals.values(), *live, *under_way])


def process_registry() -> Registry:
    """The registry of everything in this process. Under `run`, the first call starts publishing it."""
    if PROCESS.registry is None:
        PROCESS.registry, PROCESS.collection_timer = Registry(), CollectionTimer()
        if PROCESS.on_first_tracker:
            PROCESS.on_first_tracker()
    return PROCESS.registry


def _link_executors(snapshots: dict[Tracker[Any], Any]) -> None:
    """Add to each executor what depends on other pools."""
    waiting_for: dict[ExecutorTracker, Counter[str]] = {}
    for tracker, pool in snapshots.items():
        if isinstance(tracker, ConnectionTracker) and pool.waiters:
            for executor in filter(None, (ticket.executor for ticket in tracker.waiting())):
                waiting_for.setdefault(executor, Counter())[pool.name] += 1
    for executor in waiting_for.keys() & snapshots.keys():
        snapshots[executor] = replace(snapshots[executor], workers_waiting_for=dict(waiting_for[executor]))
    queued_in = (request.queued_in() for request in PROCESS.requests.copy())
    for tracker in snapshots.keys() & queued_in:
        snapshots[tracker] = replace(snapshots[tracker], has_callers=True)
    for executor in deadlocked_pools() & snapshots.keys():
        snapshots[executor] = replace(snapshots[executor], deadlocked=True)
