"""httpx's clients, sync and async, hooked at the list in which httpcore keeps each request until it is closed."""

import sys
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import require
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState, Ticket
from poolwatch.tracking.tracker import tracker_of


def _state(pool: Any) -> PoolState:
    connections = [one for one in pool.connections if not one.is_closed()]
    idle, limit = sum(one.is_idle() for one in connections), pool._max_connections
    return PoolState(None if limit == sys.maxsize else limit, idle, len(connections) - idle)


class _WatchedRequests(list[Any]):
    """A freed connection is offered to every waiter, and all but one go back to waiting.

    So a request has a connection only from its first trace event, which comes once it has won one.
    """

    def __init__(self, earlier: list[Any], tracker: ConnectionTracker, is_async: bool) -> None:
        super().__init__(earlier)
        self._tracker = tracker
        self._is_async = is_async
        self._waiting: dict[Any, Ticket] = {}
        self._extensions: dict[Any, Any] = {}

    def append(self, entry: Any) -> None:
        self._waiting[entry] = self._tracker.begin_wait()
        own = self._extensions[entry] = entry.request.extensions
        entry.request.extensions = {**own, "trace": self._tracer(entry, own.get("trace"))}
        super().append(entry)

    def remove(self, entry: Any) -> None:
        if ticket := self._waiting.pop(entry, None):
            self._tracker.give_up(ticket, sys.exception())
        self._tracker.check_in(entry)
        self._restore(entry)
        super().remove(entry)

    def _restore(self, entry: Any) -> None:
        entry.request.extensions = self._extensions.pop(entry, entry.request.extensions)

    def _won(self, entry: Any) -> None:
        if ticket := self._waiting.pop(entry, None):
            self._tracker.check_out(ticket, entry)
            self._tracker.openings.follow(entry.connection)
            self._restore(entry)

    def _tracer(self, entry: Any, own: Callable[..., Any] | None) -> Callable[..., Any]:
        def trace(event: str, details: dict[str, Any]) -> Any:
            self._won(entry)
            return own(event, details) if own else None

        async def trace_async(event: str, details: dict[str, Any]) -> None:
            if (pending := trace(event, details)) is not None:
                await pending

        return trace_async if self._is_async else trace


def _hook(core: str, pool: Any) -> ConnectionTracker:
    httpcore = sys.modules[core]
    require(pool, "_requests", "_max_connections", "_optional_thread_lock")
    tracker = Library(
        _state, "http", timeout_errors=(httpcore.PoolTimeout,), is_closed=methodcaller("is_closed")
    ).tracker(pool)
    with pool._optional_thread_lock:
        pool._requests = _WatchedRequests(pool._requests, tracker, isinstance(pool, httpcore.AsyncConnectionPool))
    return tracker


def _pools(client: Any) -> list[Any]:
    """A mock or in-process transport has none."""
    require(client, "_transport", "_mounts")
    pools = (getattr(transport, "_pool", None) for transport in (client._transport, *client._mounts.values()))
    return [pool for pool in pools if any(kind.__module__.startswith("httpcore") for kind in type(pool).__mro__)]


def _track(core: str, client: Any) -> Trackers:
    if not (pools := _pools(client)):
        transport = type(client._transport).__name__
        raise UnsupportedPoolError(f"this httpx client has no connection pool: it uses {transport}")
    return [tracker_of(pool, partial(_hook, core)) for pool in pools]


def integration(package: str, core: str) -> Integration:
    track = partial(_track, core)
    return Integration(
        pools=[
            PoolClass(f"{package}._client", name, track, lambda client: None if _pools(client) else False)
            for name in ("Client", "AsyncClient")
        ],
        wrappers=(core,),
    )


INTEGRATION = integration("httpx", core="httpcore")
