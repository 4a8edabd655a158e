"""Everything that the diagnosis is given."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest

from poolwatch.diagnosis.stacks import StackGroup
from poolwatch.diagnosis.trends import Trend
from poolwatch.model.application import (
    ApplicationSnapshot,
    ConnectionPoolSnapshot,
    EventLoopSnapshot,
    ExecutorSnapshot,
    OperationSnapshot,
    ProcessSnapshot,
)
from poolwatch.model.database import DatabaseSnapshot
from poolwatch.model.merging import N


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


@dataclass(frozen=True)
class Observation:
    readings: Sequence[Reading]  # Of about the last minute, the oldest first. One will do, but gives no rates.
    databases: DatabaseReading
    stacks: Sequence[StackGroup] = ()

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
    def commonest_stacks(self) -> Mapping[str, StackGroup]:
        return {group.pool: group for group in reversed(self.stacks) if group.pool and group.frames}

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
