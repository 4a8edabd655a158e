"""Everything that the diagnosis is given."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest

from poolwatch.diagnosis.trends import Trend
from poolwatch.model.application import (
    ApplicationSnapshot,
    ConnectionPoolSnapshot,
    EventLoopSnapshot,
    ExecutorSnapshot,
    OperationSnapshot,
    ProcessSnapshot,
)
from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.database import DatabaseSnapshot, Session
from poolwatch.model.labels import GENERAL_EXECUTORS
from poolwatch.model.listeners import ListenerSnapshot
from poolwatch.model.merging import N
from poolwatch.model.threads import ThreadStack


@dataclass(frozen=True, slots=True)
class Reading:
    at: float  # time.monotonic()
    application: ApplicationSnapshot = field(default_factory=ApplicationSnapshot)
    failure: str = ""  # Why the application could not be read.
    # What to add to `at`, or to any instant in a snapshot, for the Unix time.
    clock_offset: float = field(default_factory=lambda: time.time() - time.monotonic())


@dataclass(frozen=True, slots=True)
class DatabaseReading:
    """Connections change hands, so sessions are matched with the pools as they were when the servers were read."""

    snapshots: Sequence[DatabaseSnapshot]
    pools: Reading
    at: float  # When the oldest was read.


@dataclass(frozen=True, slots=True)
class StackSample:
    at: float
    stacks: Sequence[ThreadStack]


@dataclass(frozen=True)
class Observation:
    readings: Sequence[Reading]  # Of about the last minute, the oldest first. One will do, but gives no rates.
    databases: DatabaseReading
    samples: Sequence[StackSample] = ()  # The last few, the oldest first; none while nothing is stuck.
    is_under_run: bool = False

    @property
    def at(self) -> float:
        return self.readings[-1].at

    @cached_property
    def executors(self) -> list[Trend[ExecutorSnapshot]]:
        return self._trends(lambda application: application.executors)

    @cached_property
    def connection_pools(self) -> list[Trend[ConnectionPoolSnapshot]]:
        return self._trends(lambda application: application.connection_pools)

    @cached_property
    def operations(self) -> list[Trend[OperationSnapshot]]:
        return self._trends(lambda application: application.operations)

    @cached_property
    def longest_operations(self) -> list[Trend[OperationSnapshot]]:
        return nlargest(3, self.operations, key=lambda one: one.age(one.now.oldest_at))

    @cached_property
    def event_loops(self) -> list[Trend[EventLoopSnapshot]]:
        return self._trends(lambda application: application.event_loops)

    @cached_property
    def process(self) -> Trend[ProcessSnapshot] | None:
        return next(iter(self._trends(lambda application: application.processes)), None)

    @cached_property
    def cpu_cores(self) -> float | None:
        return self.process.recent.rate(lambda process: process.cpu_seconds) if self.process else None

    @cached_property
    def listeners(self) -> list[Trend[ListenerSnapshot]]:
        return self._trends(lambda application: application.listeners)

    @cached_property
    def broker_queues(self) -> list[Trend[BrokerQueueSnapshot]]:
        return self._trends(lambda application: application.broker_queues)

    @cached_property
    def general_executors(self) -> set[str]:
        """Those that run whatever a framework hands them, whose outcomes are the operations' to judge."""
        servers = [*(one.now.executor for one in self.listeners), *(one.now.executor for one in self.broker_queues)]
        return {*GENERAL_EXECUTORS, *(servers if self.operations else ())}

    @cached_property
    def servers(self) -> Mapping[str, DatabaseSnapshot]:
        """By address."""
        return {address: db for db in self.databases.snapshots for address in db.addresses}

    def session_of(self, db: DatabaseSnapshot, stack: ThreadStack) -> Session | None:
        """The one that a stack waits for: by the driver's word if it holds one connection, or else by its port."""
        held = self._sessions_held.get((stack.key, stack.wait.peer), ())
        return (
            db.sessions.get(held[0])
            if len(held) == 1
            else self._sessions_by_port.get((db.target, stack.wait.local_port))
        )

    @cached_property
    def _sessions_held(self) -> Mapping[tuple[tuple[int, int], str], Sequence[int]]:
        held = defaultdict(list)
        for pool in self.databases.pools.application.connection_pools:
            for one in pool.checkouts:
                if one.session:
                    held[one.holder, one.session.address].append(one.session.id)
        return held

    @cached_property
    def _sessions_by_port(self) -> Mapping[tuple[str, int], Session | None]:
        """Clients on two hosts may have the same port, which then says nothing."""
        found: dict[tuple[str, int], Session | None] = {}
        for db in self.databases.snapshots:
            for one in (one for one in db.sessions.values() if one.client_port):
                found[db.target, one.client_port] = None if (db.target, one.client_port) in found else one
        return found

    @cached_property
    def executors_waiting_for(self) -> Mapping[str, Sequence[ExecutorSnapshot]]:
        """By the connection pool's name."""
        waiting = defaultdict(list)
        for executor in self.executors:
            for pool in executor.now.workers_waiting_for:
                waiting[pool].append(executor.now)
        return dict(waiting)

    def _trends(self, part: Callable[[ApplicationSnapshot], Iterable[N]]) -> list[Trend[N]]:
        """Of those that are alive now."""
        points: dict[str, list[tuple[float, N]]] = {
            one.name: [] for one in part(self.readings[-1].application) if one.members
        }
        for reading in self.readings:
            for one in part(reading.application):
                if one.name in points:
                    points[one.name].append((reading.at, one))
        return [Trend(points[name]) for name in sorted(points)]
