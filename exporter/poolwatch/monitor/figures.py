"""A few numbers of each link, kept so that an incident can show what led up to it."""

from collections import deque
from collections.abc import Iterator, Mapping

from poolwatch.diagnosis.findings import Finding, Subject
from poolwatch.diagnosis.observation import Observation

Figures = Mapping[Subject, Mapping[str, float | None]]  # Each under its name in /api/status.
Point = tuple[float, Figures]  # With a Unix time.

BEFORE_SECONDS = 180
_STEP_SECONDS = 10
_WAITING = ("in_progress", "queue_size", "waiters", "lock_waiters")


def point_of(seen: Observation) -> Point:
    return seen.at + seen.readings[-1].clock_offset, dict(_figures(seen))


def waited(seen: Observation, finding: Finding) -> float:
    """For how long its subject had kept work waiting, since a finding comes only once that is long."""
    ages = [
        *((("database", db.target), one.oldest_seconds) for db in seen.databases.snapshots for one in db.locks.waits),
        *((("connection_pool", one.now.name), one.age(one.now.oldest_waiter_at)) for one in seen.connection_pools),
        *((("executor", one.now.name), one.age(one.now.oldest_queued_at)) for one in seen.executors),
        *((("event_loop", one.now.name), one.age(one.now.blocked_since)) for one in seen.event_loops),
        *((("listener", one.now.name), one.age(one.now.oldest_queued_at)) for one in seen.listeners),
        *((("operation", one.now.name), one.age(one.now.oldest_at)) for one in seen.operations),
    ]
    own = (age for subject, age in ages if subject == (finding.link, finding.subject))
    return min(max(own, default=0.0), BEFORE_SECONDS)


def waiting(figures: Figures) -> float:
    """How much work is held up. It only compares one moment of an incident with another."""
    return sum(each.get(name) or 0 for each in figures.values() for name in _WAITING)


def _figures(seen: Observation) -> Iterator[tuple[Subject, Mapping[str, float | None]]]:
    for db in seen.databases.snapshots:
        waiters = sum(db.locks.waiters.values()) if db.locks.waiters else None
        yield ("database", db.target), {"lock_waiters": waiters, "connections": db.connections}
    for pool in (one.now for one in seen.connection_pools):
        yield ("connection_pool", pool.name), {"in_use": pool.in_use, "waiters": pool.waiters}
    for executor in (one.now for one in seen.executors if not one.now.unseen):
        yield ("executor", executor.name), {"workers_busy": executor.busy, "queue_size": executor.queued}
    for loop in seen.event_loops:
        yield ("event_loop", loop.now.name), {"blocked_seconds": loop.age(loop.now.blocked_since)}
    for listener in seen.listeners:
        yield ("listener", listener.now.name), {"queue_size": listener.now.queued}
    for queue in seen.broker_queues:
        yield ("broker", queue.now.name), {"queue_size": queue.now.queued}
    for operation in seen.operations:
        rate = operation.recent.rate(lambda one: one.duration.count)
        yield ("operation", operation.now.name), {"per_second": rate, "in_progress": operation.now.in_progress}


class History:
    def __init__(self) -> None:
        self.points: deque[Point] = deque(maxlen=BEFORE_SECONDS // _STEP_SECONDS + 1)
        self._due_at = 0.0

    def add(self, seen: Observation) -> None:
        if seen.at >= self._due_at:
            self._due_at = seen.at + _STEP_SECONDS
            self.points.append(point_of(seen))
