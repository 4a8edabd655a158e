"""asyncpg's pool."""

from operator import attrgetter, methodcaller
from typing import Any

from asyncpg.pool import PoolConnectionHolder

from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.hooking import become, once, require
from poolwatch.instrument.server_sessions import server_session
from poolwatch.model.application import ServerSession


def _stock(watched: Any) -> Stock:
    pool = watched.instance
    holders = pool._holders[:]
    in_use = sum(holder._in_use is not None for holder in holders)
    # Not get_idle_size(), which fails if the loop's thread drops a connection between its two reads.
    idle = sum(holder._in_use is None and holder._con is not None for holder in holders)
    return Stock(pool.get_max_size(), idle, in_use, pool._closed)


def _session(watched: Any, checkout: object) -> ServerSession | None:
    return next((server_session(one._con) for one in watched.instance._holders if one._in_use is checkout), None)


_LIBRARY = Library(
    stock=_stock,
    # A future that completes however the checkout ends: release() is not called for a connection that died.
    key_of=attrgetter("_holder._in_use"),
    is_closed=methodcaller("is_closed"),
    session_of=_session,
)


@once
def _hook(pool: Any) -> ConnectionLedger:
    require(pool, "_acquire", "_get_new_connection", "_holders", "_closed")
    require(PoolConnectionHolder, "_in_use", "_con")
    base: Any = type(pool)

    class Watched(base):
        __slots__ = ()
        # The pool cannot be weakly referenced, so the ledger refers to this class. They are collected together.
        instance = pool

        async def _acquire(self, timeout: float | None) -> Any:
            proxy = await ledger.acquire_async(super()._acquire(timeout))
            proxy._holder._in_use.add_done_callback(ledger.check_in)
            return proxy

        async def _get_new_connection(self) -> Any:
            return ledger.openings.follow(await super()._get_new_connection())

    ledger = ConnectionLedger(Watched, _LIBRARY)
    for holder in pool._holders:
        if holder._con is not None:
            ledger.openings.follow(holder._con)
    become(pool, Watched)
    return ledger


def attach(pool: Any) -> Ledgers:
    return [_hook(pool)]
