"""aiomysql's pool."""

from operator import attrgetter
from typing import Any

from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.hooking import become, once, require
from poolwatch.instrument.server_sessions import server_session

_LIBRARY = Library(
    stock=lambda pool: Stock(pool.maxsize, pool.freesize, len(pool._used), pool.closed),
    is_closed=attrgetter("closed"),
    session_of=lambda pool, connection: server_session(connection),
)


@once
def _hook(pool: Any) -> ConnectionLedger:
    require(pool, "_acquire", "_fill_free_pool", "_free", "_used")
    ledger = ConnectionLedger(pool, _LIBRARY)
    base: Any = type(pool)

    class Watched(base):
        async def _acquire(self) -> Any:
            return await ledger.acquire_async(super()._acquire())

        def release(self, conn: Any) -> Any:
            ledger.check_in(conn)
            return super().release(conn)

        async def _fill_free_pool(self, override_min: bool) -> None:
            await super()._fill_free_pool(override_min)
            for connection in self._free:
                ledger.openings.follow(connection)

    for connection in (*pool._free, *pool._used):
        ledger.openings.follow(connection)
    become(pool, Watched)
    return ledger


def attach(pool: Any) -> Ledgers:
    return [_hook(pool)]
