"""The socket on which a piece of work waits, and who is at its far end. Nothing here runs the program's code."""

import _socket
import gc
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from poolwatch.model.threads import Wait
from poolwatch.tracking.descriptors import borrowed
from poolwatch.tracking.sessions import peer_address

_SO_PEERNAME = 28  # Unlike getpeername(), it answers while the socket is still connecting.
_LAST_DATA = struct.Struct("44xI4xI")  # tcpi_last_data_sent and tcpi_last_data_recv of struct tcp_info, in ms.
_HOST_ATTRIBUTES = ("server_hostname", "_dns_host", "host")
_DEPTH = 3
_MAX_OBJECTS = 200


def wait_on_descriptor(descriptor: int) -> Wait:
    """Raises OSError if it is no longer a socket."""
    with borrowed(descriptor) as socket:
        if socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ACCEPTCONN):
            return Wait("idle")
        local = socket.getsockname()
        if not isinstance(local, tuple):
            peer = socket.getpeername()
            return Wait("socket", peer=peer_address(peer) if peer and isinstance(peer, str) else "")
        return Wait("socket", peer=_peer(socket), local_port=local[1], silent_seconds=_silent_seconds(socket))


def _peer(socket: Any) -> str:
    with suppress(OSError):
        return peer_address(socket.getpeername()).removeprefix("::ffff:")
    is_v4 = socket.family == _socket.AF_INET
    raw = socket.getsockopt(_socket.SOL_SOCKET, _SO_PEERNAME, 16 if is_v4 else 28)
    return peer_address((_socket.inet_ntop(socket.family, raw[4:8] if is_v4 else raw[8:24]), int.from_bytes(raw[2:4])))


def _silent_seconds(socket: Any) -> float | None:
    with suppress(OSError, struct.error):
        if socket.getpeername():  # One that is still connecting has carried nothing since the machine started.
            info = socket.getsockopt(_socket.IPPROTO_TCP, _socket.TCP_INFO, _LAST_DATA.size)
            return float(min(_LAST_DATA.unpack(info))) / 1000
    return None


def wait_among(variables: Iterable[Iterable[object]]) -> Wait | None:
    """For a coroutine or a greenlet, of which the kernel knows nothing. Given its library frames', innermost first."""
    for of_frame in variables if sys.platform == "linux" else ():
        for found in _nearby(of_frame):
            with suppress(Exception):  # It is being closed.
                if issubclass(type(found), _socket.socket):
                    return wait_on_descriptor(_socket.socket.fileno(found))
                if type(found).__module__ == "uvloop.loop" and type(found).__name__.endswith("Transport"):
                    return wait_on_descriptor(found.get_extra_info("socket").fileno())
    return None


def with_host_name(wait: Wait, variables: Iterable[Iterable[object]]) -> Wait:
    for of_frame in variables:
        for attributes in (vars(one) for one in of_frame if _is_plain_instance(one) and type(one).__dictoffset__):
            for name in filter(None, map(attributes.get, _HOST_ATTRIBUTES)):
                if type(name) is str and name.replace("-", "").replace(".", "").replace("_", "").isalnum():
                    return replace(wait, name=name[:100])
    return wait


def _is_plain_instance(found: object) -> bool:
    """Not a container, a task or a loop, through which every other connection could be reached."""
    kind = type(found)
    if kind.__module__ in ("builtins", "collections", "_asyncio") or issubclass(kind, type):
        return False
    return not (kind.__name__.endswith(("Loop", "Hub", "Pool")) or "Future" in kind.__name__)


def _nearby(objects: Iterable[object]) -> Iterator[Any]:
    """These, their attributes, and so on, as the collector knows them."""
    level = list(filter(_is_plain_instance, objects))
    for _ in range(_DEPTH):
        yield from level
        held = gc.get_referents(*level[:_MAX_OBJECTS])
        held += [value for one in held if type(one) is dict and len(one) < _MAX_OBJECTS for value in list(one.values())]
        level = list(filter(_is_plain_instance, held))
    yield from level
