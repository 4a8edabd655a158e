"""aiohttp's client connector. A subclass, since its tracing gives no end to a wait that times out."""

from operator import attrgetter
from typing import Any

from aiohttp import ClientSession

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.connection_ledger import ConnectionLedger, Library, Stock
from poolwatch.instrument.hooking import become, once, require


def _stock(connector: Any) -> Stock:
    idle = sum(map(len, connector._conns.copy().values()))
    return Stock(connector.limit or None, idle, 0 if connector.closed else len(connector._acquired), connector.closed)


_LIBRARY = Library(_stock, key_of=attrgetter("protocol"), is_closed=lambda protocol: not protocol.is_connected())


@once
def _hook(connector: Any) -> ConnectionLedger:
    require(connector, "_release", "_conns", "_acquired")
    ledger = ConnectionLedger(connector, _LIBRARY)
    base: Any = type(connector)

    class Watched(base):
        async def connect(self, *args: Any, **kwargs: Any) -> Any:
            connection = await ledger.acquire_async(super().connect(*args, **kwargs))
            ledger.openings.follow(connection.protocol)
            return connection

        def _release(self, key: Any, protocol: Any, **options: Any) -> None:
            ledger.check_in(protocol)
            super()._release(key, protocol, **options)

    become(connector, Watched)
    return ledger


def attach(session_or_connector: Any) -> Ledgers:
    connector = (
        session_or_connector.connector if isinstance(session_or_connector, ClientSession) else session_or_connector
    )
    if connector is None:
        raise UnsupportedPoolError("cannot watch an aiohttp session that is closed")
    return [_hook(connector)]
