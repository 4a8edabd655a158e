"""Psycopg 3's connections."""

from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.model.application import ServerSession
from poolwatch.tracking.sessions import peer_address


def _session(connection: Any) -> ServerSession:
    info = connection.info
    peer = f"{info.host}/.s.PGSQL.{info.port}" if info.host.startswith("/") else (info.hostaddr, info.port)
    return ServerSession(peer_address(peer), info.backend_pid)


INTEGRATION = Integration(session=_session)
