"""httpx's clients, sync and async, hooked at the list in which httpcore keeps each request until it is closed."""

import sys
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import httpcore

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock, Ticket
from poolwatch.instrument.hooking import once, require


def _stock(pool: Any) -> Stock:
    connections = [one for one in pool.connections if not one.is_closed()]
    idle = sum(one.is_idle() for one in connections)
    return Stock(None if pool._max_connections == sys.maxsize else pool._max_connections, idle, len(connections) - idle)


_LIBRARY = Library(_stock, timeout_errors=(httpcore.PoolTimeout,), is_closed=methodcaller("is_closed"))


class _WatchedRequests(list[Any]):
    """A freed connection is offered to every waiter, and all but one go back to waiting.

    So a request has a connection only from its first trace event, which comes once it has won one.
    """

    def __init__(self, earlier: list[Any], ledger: ConnectionLedger, is_async: bool) -> None:
        super().__init__(earlier)
        self._ledger = ledger
        self._is_async = is_async
        self._waiting: dict[Any, Ticket] = {}
        self._extensions: dict[Any, Any] = {}

    def append(self, entry: Any) -> None:
        self._waiting[entry] = self._ledger.begin_wait()
        own = self._extensions[entry] = entry.request.extensions
        entry.request.extensions = {**own, "trace": self._tracer(entry, own.get("trace"))}
        super().append(entry)

    def remove(self, entry: Any) -> None:
        if ticket := self._waiting.pop(entry, None):
            self._ledger.give_up(ticket, sys.exception())
        self._ledger.check_in(entry)
        self._restore(entry)
        super().remove(entry)

    def _restore(self, entry: Any) -> None:
        entry.request.extensions = self._extensions.pop(entry, entry.request.extensions)

    def _won(self, entry: Any) -> None:
        if ticket := self._waiting.pop(entry, None):
            self._ledger.check_out(ticket, entry)
            self._ledger.openings.follow(entry.connection)
            self._restore(entry)

    def _tracer(self, entry: Any, own: Callable[..., Any] | None) -> Callable[..., Any]:
        def trace(event: str, details: dict[str, Any]) -> Any:
            self._won(entry)
            return own(event, details) if own else None

        async def trace_async(event: str, details: dict[str, Any]) -> None:
            if (pending := trace(event, details)) is not None:
                await pending

        return trace_async if self._is_async else trace


@once
def _hook(pool: Any) -> ConnectionLedger:
    require(pool, "_requests", "_max_connections", "_optional_thread_lock")
    ledger = ConnectionLedger(pool, _LIBRARY)
    with pool._optional_thread_lock:
        pool._requests = _WatchedRequests(pool._requests, ledger, isinstance(pool, httpcore.AsyncConnectionPool))
    return ledger


def attach(client: Any) -> Ledgers:
    require(client, "_transport", "_mounts")
    pools = [getattr(transport, "_pool", None) for transport in (client._transport, *client._mounts.values())]
    pools = [pool for pool in pools if isinstance(pool, httpcore.ConnectionPool | httpcore.AsyncConnectionPool)]
    if not pools:
        raise UnsupportedPoolError(
            f"this httpx client has no connection pool: it uses {type(client._transport).__name__}"
        )
    return [_hook(pool) for pool in pools]
