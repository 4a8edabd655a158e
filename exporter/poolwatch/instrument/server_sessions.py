"""Which server session a driver's connection is, read from what the driver already holds."""

import os
from typing import Any

from poolwatch.model.application import ServerSession


def _address(peer: str | tuple[Any, ...]) -> str:
    return os.path.realpath(peer) if isinstance(peer, str) else f"{peer[0]}:{peer[1]}"


def _libpq_address(info: Any) -> str:
    if info.host.startswith("/"):
        return _address(f"{info.host}/.s.PGSQL.{info.port}")
    return _address((info.hostaddr, info.port))


def server_session(connection: Any) -> ServerSession | None:
    """None for a driver that does not say whom it is connected to."""
    drivers = {kind.__module__.partition(".")[0] for kind in type(connection).__mro__}
    if "pymysql" in drivers:
        return ServerSession(_address(connection._sock.getpeername()), connection.thread_id())
    if "aiomysql" in drivers:
        return ServerSession(_address(connection._writer.get_extra_info("peername")), connection.thread_id())
    if "asyncpg" in drivers:
        return ServerSession(_address(connection._transport.get_extra_info("peername")), connection.get_server_pid())
    if "psycopg" in drivers:
        return ServerSession(_libpq_address(connection.info), connection.info.backend_pid)
    return None
