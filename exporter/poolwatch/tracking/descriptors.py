"""The peer of a socket that a C library owns."""

import _socket  # Neither gevent nor eventlet replaces it.

from poolwatch.tracking.sessions import peer_address


def peer_of(descriptor: int) -> str:
    # Told that it does not block, Python leaves its mode alone. Otherwise a default timeout would change that.
    borrowed = _socket.socket(type=_socket.SOCK_STREAM | _socket.SOCK_NONBLOCK, fileno=descriptor)
    try:
        return peer_address(borrowed.getpeername())
    finally:
        borrowed.detach()
