"""The listening socket. This imports little, so that `poolwatch run` can take its port before the program starts."""

import errno
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack

from poolwatch.config.address import parse_address
from poolwatch.errors import ConfigError
from poolwatch.runtime.process import PROCESS


def listen_on_all(addresses: Iterable[str | socket.socket]) -> list[socket.socket]:
    """All of them, or none."""
    with ExitStack() as bound:
        listeners = [bound.enter_context(listen(address)) for address in addresses]
        bound.pop_all()
    return listeners


def listen(address: str | socket.socket) -> socket.socket:
    """Bind an address, or take over a socket that already listens."""
    listener = address if isinstance(address, socket.socket) else _bind(address)
    listener.setblocking(False)
    PROCESS.listeners.add(listener)
    return listener


def _bind(address: str) -> socket.socket:
    host, port = parse_address(address)
    try:
        if host in ("", "::") and socket.has_dualstack_ipv6():
            listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
        else:
            found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
            family, *_, where = min(found, key=lambda one: one[0] != socket.AF_INET)
            listener = socket.create_server(where, family=family, backlog=1024)
    except (socket.gaierror, UnicodeError):
        raise ConfigError(f"cannot listen on {address}: no such host") from None
    except OSError as error:
        in_use = error.errno == errno.EADDRINUSE
        why = "the port is already in use; choose another" if in_use else os.strerror(error.errno or 0)
        raise ConfigError(f"cannot listen on {address}: {why}") from None
    return listener
