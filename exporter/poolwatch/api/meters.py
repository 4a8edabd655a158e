"""For reporting a pool that `watch` does not know. Keep the meter for as long as the pool: its gauges go with it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from poolwatch.api.registries import trackers_for
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.executors import ExecutorState, ExecutorTracker
from poolwatch.tracking.names import check_name
from poolwatch.tracking.tasks import CallableTask

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

P = ParamSpec("P")
T = TypeVar("T")


class ExecutorMeter:
    def __init__(
        self,
        name: str,
        *,
        max_workers: int | None,
        max_queue: int | None = None,
        registry: "CollectorRegistry | None" = None,
    ) -> None:
        check_name(name)
        self.max_workers = max_workers
        self._tracker = ExecutorTracker(self, lambda meter: ExecutorState(meter.max_workers))
        self._tracker.capacity = max_queue
        trackers_for(registry).add(self._tracker, name)

    def task(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> CallableTask[T]:
        """Count a task as queued. A worker calls the result to run it; call its `cancel()` if none ever will."""
        return CallableTask(self._tracker, partial(function, *args, **kwargs))

    def rejected(self) -> None:
        """Count a task that was refused because the queue was full."""
        self._tracker.rejected["full"].add()


class ConnectionPoolMeter:
    def __init__(
        self,
        name: str,
        *,
        max_size: int | None,
        idle: Callable[[], int] | None = None,
        timeout_errors: tuple[type[BaseException], ...] = (),
        registry: "CollectorRegistry | None" = None,
    ) -> None:
        """`idle` is called on each scrape, and must not block. TimeoutError always counts as a timeout."""
        check_name(name)
        self.max_size = max_size
        self._idle = idle
        library = Library(ConnectionPoolMeter._state, "", key_of=id, timeout_errors=timeout_errors)
        self._tracker = ConnectionTracker(self, library)
        trackers_for(registry).add(self._tracker, name)

    def _state(self) -> PoolState:
        return PoolState(self.max_size, self._idle() if self._idle else None)

    def acquire(self, get: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `get` as a waiter, and count what it returns as checked out."""
        return self._tracker.acquire(get, *args, **kwargs)

    async def acquire_async(self, get: Awaitable[T]) -> T:
        return await self._tracker.acquire_async(lambda: get)

    def release(self, connection: object) -> None:
        """Call it just before the connection goes back to the pool."""
        self._tracker.check_in(id(connection))

    def opened(self) -> None:
        self._tracker.openings.opened.add()

    def closed(self) -> None:
        self._tracker.openings.closed.add()
