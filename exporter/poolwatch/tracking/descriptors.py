"""Asking about a socket that other code owns, such as a C library."""

import _socket  # Neither gevent nor eventlet replaces it.
from collections.abc import Iterator
from contextlib import contextmanager

from poolwatch.tracking.sessions import peer_address


@contextmanager
def borrowed(descriptor: int) -> Iterator[_socket.socket]:
    # Told that it does not block, Python leaves its mode alone. Otherwise a default timeout would change that.
    socket = _socket.socket(type=_socket.SOCK_STREAM | getattr(_socket, "SOCK_NONBLOCK", 0), fileno=descriptor)
    try:
        yield socket
    finally:
        socket.detach()


def peer_of(descriptor: int) -> str:
    with borrowed(descriptor) as socket:
        return peer_address(socket.getpeername())
