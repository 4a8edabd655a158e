"""SQLAlchemy's pools, sync and async. A subclass, since no event comes before a checkout or on a timeout."""

import weakref
from operator import attrgetter
from typing import Any

from sqlalchemy import event
from sqlalchemy.pool import NullPool, Pool, QueuePool

from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.hooking import become, once, remember, require
from poolwatch.instrument.server_sessions import server_session


def _stock(pool: Pool) -> Stock:
    if not isinstance(pool, QueuePool):
        return Stock(max_size=None, idle=0 if isinstance(pool, NullPool) else None)
    max_size = None if pool._max_overflow < 0 else pool.size() + pool._max_overflow
    return Stock(max_size, idle=pool.checkedin(), in_use=max(pool.checkedout(), 0))


_LIBRARY = Library(
    stock=_stock,
    key_of=attrgetter("_connection_record"),
    session_of=lambda pool, record: server_session(record.driver_connection),
)


@once
def _hook(pool: Any) -> ConnectionLedger:
    require(pool, "_do_return_conn", "_close_connection", *(["_max_overflow"] if isinstance(pool, QueuePool) else []))
    ledger = ConnectionLedger(pool, _LIBRARY)
    base: Any = type(pool)

    class Watched(base):
        def connect(self) -> Any:
            return ledger.acquire(base.connect, self)

        def _do_return_conn(self, record: Any) -> None:
            ledger.check_in(record)
            base._do_return_conn(self, record)

        def _close_connection(self, *args: Any, **kwargs: Any) -> None:
            ledger.openings.closed.add()
            super()._close_connection(*args, **kwargs)

        def recreate(self) -> Any:
            # Engine.dispose() replaces the pool with a new one of the same class, and the same listeners.
            successor = super().recreate()
            ledger.pool = weakref.ref(successor)
            remember(successor, ledger)
            return successor

    stock = _stock(pool)
    for _ in range((stock.idle or 0) + (stock.in_use or 0)):
        ledger.openings.opened.add()
    event.listen(pool, "connect", lambda *_: ledger.openings.opened.add(), insert=True)
    become(pool, Watched)
    return ledger


def attach(engine_or_pool: Any) -> Ledgers:
    return [_hook(engine_or_pool if isinstance(engine_or_pool, Pool) else engine_or_pool.pool)]
