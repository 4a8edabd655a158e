"""An application's pools, operations and processes.

Every default is neutral under `merge`, so a retired snapshot adds its totals and nothing else.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain
from typing import Annotated, Any, get_args

from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.histogram import Histogram
from poolwatch.model.listeners import ListenerSnapshot
from poolwatch.model.merging import (
    JOINED,
    AnyMember,
    Count,
    CountsByKey,
    Durations,
    First,
    Limit,
    Named,
    Since,
    Total,
    TotalsByKey,
    TotalSeconds,
    Worst,
    merge_by_name,
    retire,
)

OUTCOMES = ("ok", "error", "timeout", "cancelled")
REJECTIONS = ("full", "shutdown")
UNROUTED = "unrouted"  # The operation of a request that is under way, and has no route yet.
LONG_HOLD_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class ExecutorSnapshot(Named):
    submitted: Total = 0
    rejected: TotalsByKey = field(default_factory=dict)
    finished: TotalsByKey = field(default_factory=dict)
    errors: TotalsByKey = field(default_factory=dict)  # By the exception's class.
    nested_submits: Total = 0
    nested_waits: Total = 0
    queue_wait: Durations = field(default_factory=Histogram)
    run: Durations = field(default_factory=Histogram)
    busy_seconds: TotalSeconds = 0.0
    saturated_seconds: TotalSeconds = 0.0

    queued: Count = 0
    capacity: Limit = 0
    queue_fullness: Worst = None
    workers: Limit = 0
    busy: Count = 0
    max_workers: Limit = 0
    max_of_the_busy: Limit = 0  # Of the members that have any task running.
    utilization: Worst = None
    oldest_queued_at: Since = None
    oldest_running_at: Since = None
    stalled_since: Since = None
    deadlocked: AnyMember = False
    workers_with_queued_children: Count = 0
    workers_waiting_for: CountsByKey = field(default_factory=dict)  # By the connection pool's name.
    has_callers: AnyMember = False  # A request waits for its queue, so that is no batch.
    unseen: AnyMember = False  # It has tasks that no hook saw, so each figure is only a lower bound.


@dataclass(frozen=True, slots=True)
class ServerSession:
    """The far end of a pooled connection."""

    address: str  # The socket's peer: "ip:port", with no brackets around IPv6, or a Unix socket's real path.
    id: int


@dataclass(frozen=True, slots=True)
class Checkout:
    since: float
    site: str  # "path/to/billing.py:41", or empty when unknown.
    session: ServerSession | None = None
    operation: str = ""  # The one that took it.
    holder: tuple[int, int] = (0, 0)  # As in ThreadStack.key.
    holder_has_ended: bool = False


@dataclass(frozen=True, slots=True)
class ConnectionPoolSnapshot(Named):
    acquire: Durations = field(default_factory=Histogram)
    hold: Durations = field(default_factory=Histogram)
    timeouts: Total = 0
    opened: Total = 0
    closed: Total = 0
    discarded: Total = 0  # Of those, the ones closed only because the pool had no room to keep them.
    busy_seconds: TotalSeconds = 0.0
    saturated_seconds: TotalSeconds = 0.0

    serves: First = ""  # "database", "http" or "redis"; empty where that is unknown.
    in_use: Count = 0
    idle: Limit = 0
    max_size: Limit = 0
    utilization: Worst = None
    max_of_the_busy: Limit = 0  # Of the members that have any connection out. No other's can help their callers.
    open_by_site: CountsByKey = field(default_factory=dict)  # Open connections, by the line that opened them.
    address: First = ""  # Of its database server, as in ServerSession.
    waiters: Count = 0
    waiters_by_operation: CountsByKey = field(default_factory=dict)  # Of those that are requests.
    long_held: Count = 0
    oldest_waiter_at: Since = None
    oldest_checkout_at: Since = None
    # Only those held for a second or more, and of each member only the oldest few hundred.
    checkouts: Annotated[tuple[Checkout, ...], JOINED] = ()


@dataclass(frozen=True, slots=True)
class OperationSnapshot(Named):
    duration: Durations = field(default_factory=Histogram)
    finished: TotalsByKey = field(default_factory=dict)
    errors: TotalsByKey = field(default_factory=dict)  # By the exception's class, where there was one.
    starved_by: TotalsByKey = field(default_factory=dict)  # Failures, by the pool that had just refused a connection.

    in_progress: Count = 0
    oldest_at: Since = None
    repeats: CountsByKey = field(default_factory=dict)  # Runs in the last minute, of each member's top few keys.

    @property
    def max_repeats(self) -> int:
        return max(self.repeats.values(), default=0)


@dataclass(frozen=True, slots=True)
class EventLoopSnapshot(Named):
    lag: Durations = field(default_factory=Histogram)
    blocked_since: Since = None


@dataclass(frozen=True, slots=True)
class ProcessSnapshot(Named):
    """Always named "", so that all of an application's processes merge."""

    cpu_seconds: TotalSeconds = 0.0
    gc_seconds: TotalsByKey = field(default_factory=dict)  # By generation; empty where it is not being timed.

    resident_bytes: Count = 0
    threads: Count = 0
    open_files: Count = 0
    read_at: Since = None
    unshared: AnyMember = False
    records_requests: AnyMember = False  # It has a web framework whose requests would show as operations.
    unwatched: Annotated[tuple[str, ...], JOINED] = ()  # Frameworks that run workers which cannot be seen.


@dataclass(frozen=True, slots=True)
class ApplicationSnapshot:
    executors: tuple[ExecutorSnapshot, ...] = ()
    connection_pools: tuple[ConnectionPoolSnapshot, ...] = ()
    operations: tuple[OperationSnapshot, ...] = ()
    event_loops: tuple[EventLoopSnapshot, ...] = ()
    processes: tuple[ProcessSnapshot, ...] = ()
    listeners: tuple[ListenerSnapshot, ...] = ()
    broker_queues: tuple[BrokerQueueSnapshot, ...] = ()

    @property
    def is_watched(self) -> bool:
        return any(getattr(self, part) for part in PARTS if part != "processes")


PARTS = tuple(part.name for part in fields(ApplicationSnapshot))
_PART_OF = {get_args(part.type)[0]: part.name for part in fields(ApplicationSnapshot)}


def application_of(snapshots: Iterable[Named]) -> ApplicationSnapshot:
    """Sorts snapshots of any kind into their parts, and merges those of one name."""
    parts: dict[str, list[Any]] = {part: [] for part in PARTS}
    for snapshot in snapshots:
        parts[_PART_OF[type(snapshot)]].append(snapshot)
    return ApplicationSnapshot(**{part: merge_by_name(each) for part, each in parts.items()})


def merge_applications(snapshots: Sequence[ApplicationSnapshot]) -> ApplicationSnapshot:
    return ApplicationSnapshot(
        **{part: merge_by_name(chain.from_iterable(getattr(one, part) for one in snapshots)) for part in PARTS}
    )


def retire_application(snapshot: ApplicationSnapshot) -> ApplicationSnapshot:
    return ApplicationSnapshot(**{part: tuple(map(retire, getattr(snapshot, part))) for part in PARTS})
