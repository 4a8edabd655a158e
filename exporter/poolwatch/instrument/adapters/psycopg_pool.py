"""psycopg_pool's pools, sync and async."""

import weakref
from operator import attrgetter
from typing import Any

from psycopg_pool import AsyncConnectionPool, PoolTimeout, TooManyRequests

from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.hooking import become, once, require
from poolwatch.instrument.server_sessions import server_session

_LIBRARY = Library(
    stock=lambda pool: Stock(pool.max_size or None, len(pool._pool), closed=pool.closed),
    # A leaked connection must stay collectable, since that is what ends its transaction. Its slot stays taken.
    key_of=weakref.ref,
    timeout_errors=(PoolTimeout, TooManyRequests),
    is_closed=attrgetter("closed"),
    session_of=lambda pool, reference: server_session(reference()),
)


def _watched(base: Any, ledger: ConnectionLedger) -> type:
    class Watched(base):
        def getconn(self, timeout: float | None = None) -> Any:
            return ledger.acquire(super().getconn, timeout)

        def putconn(self, conn: Any) -> None:
            ledger.check_in(weakref.ref(conn))
            super().putconn(conn)

        def _connect(self, *args: Any, **kwargs: Any) -> Any:
            return ledger.openings.follow(super()._connect(*args, **kwargs))

    return Watched


def _watched_async(base: Any, ledger: ConnectionLedger) -> type:
    class Watched(base):
        async def getconn(self, timeout: float | None = None) -> Any:
            return await ledger.acquire_async(super().getconn(timeout))

        async def putconn(self, conn: Any) -> None:
            ledger.check_in(weakref.ref(conn))
            await super().putconn(conn)

        async def _connect(self, *args: Any, **kwargs: Any) -> Any:
            return ledger.openings.follow(await super()._connect(*args, **kwargs))

    return Watched


@once
def _hook(pool: Any) -> ConnectionLedger:
    require(pool, "_connect", "_pool")
    ledger = ConnectionLedger(pool, _LIBRARY)
    become(pool, (_watched_async if isinstance(pool, AsyncConnectionPool) else _watched)(type(pool), ledger))
    for connection in pool._pool.copy():
        ledger.openings.follow(connection)
    return ledger


def attach(pool: Any) -> Ledgers:
    return [_hook(pool)]
