"""DBUtils' PooledDB. It connects under its lock, so waiters are counted around the call and not at that lock."""

from operator import attrgetter
from typing import Any

from dbutils import pooled_db

from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.hooking import become, once, require
from poolwatch.instrument.server_sessions import server_session

_LIBRARY = Library(
    stock=lambda pool: Stock(pool._maxconnections or None, len(pool._idle_cache), pool._connections),
    # Not the wrapper itself, which must stay collectable: that is how a forgotten connection is returned.
    key_of=attrgetter("_con"),
    timeout_errors=(pooled_db.TooManyConnectionsError,),
    is_closed=attrgetter("_closed"),
    session_of=lambda pool, steady: server_session(steady._con),
)


@once
def _hook(pool: Any) -> ConnectionLedger:
    require(pool, "_maxconnections", "_idle_cache", "_connections")
    ledger = ConnectionLedger(pool, _LIBRARY)
    base: Any = type(pool)

    class Watched(base):
        def connection(self, shareable: bool = True) -> Any:
            return ledger.acquire(super().connection, shareable)

        def cache(self, con: Any) -> None:
            ledger.check_in(con)
            super().cache(con)

        def steady_connection(self) -> Any:
            return ledger.openings.follow(super().steady_connection())

    for connection in pool._idle_cache[:]:
        ledger.openings.follow(connection)
    become(pool, Watched)
    return ledger


def attach(pool: Any) -> Ledgers:
    return [_hook(pool)]
