"""For reporting a pool that `watch` does not know. Keep the meter for as long as the pool: its gauges go with it."""

from collections.abc import Awaitable, Callable
from functools import partial
from operator import call
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from poolwatch.api.registries import books_for
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.executor_ledger import ExecutorLedger, Staffing
from poolwatch.instrument.names import check_name
from poolwatch.instrument.tasks import CallableTask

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
        self._ledger = ExecutorLedger(self, lambda meter: Staffing(meter.max_workers))
        self._ledger.capacity = max_queue
        books_for(registry).add(self._ledger, name)

    def task(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> CallableTask[T]:
        """Count a task as queued. A worker calls the result to run it; call its `cancel()` if none ever will."""
        return CallableTask(self._ledger, partial(function, *args, **kwargs))

    def rejected(self) -> None:
        """Count a task that was refused because the queue was full."""
        self._ledger.rejected["full"].add()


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
        library = Library(ConnectionPoolMeter._stock, key_of=id, timeout_errors=timeout_errors)
        self._ledger = ConnectionLedger(self, library)
        books_for(registry).add(self._ledger, name)

    def _stock(self) -> Stock:
        return Stock(self.max_size, self._idle() if self._idle else None)

    def acquire(self, get: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `get` as a waiter, and count what it returns as checked out."""
        return self._ledger.acquire(call, partial(get, *args, **kwargs))

    async def acquire_async(self, get: Awaitable[T]) -> T:
        return await self._ledger.acquire_async(get)

    def release(self, connection: object) -> None:
        """Call it just before the connection goes back to the pool."""
        self._ledger.check_in(id(connection))

    def opened(self) -> None:
        self._ledger.openings.opened.add()

    def closed(self) -> None:
        self._ledger.openings.closed.add()
