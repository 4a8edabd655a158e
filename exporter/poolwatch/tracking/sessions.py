"""Which server session a driver's connection is, read from what the driver already holds."""

import os
from typing import Any

from poolwatch.hooks.index import integrations_of
from poolwatch.model.application import ServerSession


def server_session(connection: object) -> ServerSession | None:
    """None for a driver that has no integration."""
    return next((one.session(connection) for _, one in integrations_of(connection) if one.session), None)


def peer_address(peer: str | tuple[Any, ...]) -> str:
    """From what a socket's getpeername() gives."""
    return os.path.realpath(peer) if isinstance(peer, str) else f"{peer[0]}:{peer[1]}"
