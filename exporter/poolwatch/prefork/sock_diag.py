"""What Linux tells of sockets through sock_diag(7). It needs no privilege, and touches none of them."""

import os
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_ESTABLISHED, _CLOSE_WAIT, _LISTEN = 1 << 1, 1 << 8, 1 << 10
_INET_DIAG_INFO = 2
_UNIX_DIAG_NAME, _UNIX_DIAG_ICONS, _UNIX_DIAG_RQLEN = 0, 3, 4  # Each is asked for by the bit of its number.

_HEADER = struct.Struct("IHHII")  # nlmsghdr
_ATTRIBUTE = struct.Struct("HH")  # nlattr
_INET_REQUEST = struct.Struct("BBBxI2s46x")  # inet_diag_req_v2: family, protocol, extensions, states, local port.
_INET_REPLY = struct.Struct("4x2s2x16s32xII4xI")  # inet_diag_msg: local port and address, both queues, inode.
_UNIX_REQUEST = struct.Struct("B3xI4xI8x")  # unix_diag_req: family, states, attributes.
_UNIX_REPLY = struct.Struct("4xI8x")  # unix_diag_msg: inode.
_TCP_INFO = struct.Struct("44xI4xI96xII")  # Milliseconds since data went and came; data segments in and out.


@dataclass(frozen=True, slots=True)
class Listener:
    inode: int
    family: int
    host: str  # Or a Unix socket's path, with @ before an abstract one.
    port: int
    queued: int
    backlog: int


@dataclass(frozen=True, slots=True)
class Connection:
    """The server's end of a TCP connection."""

    host: str
    is_unanswered: bool  # The client spoke last.
    received_at: float  # Its last data, or else its handshake.


class SockDiag:
    """Every call may raise OSError, as where a sandbox forbids netlink."""

    def __init__(self) -> None:
        self._netlink: socket.socket | None = None

    def tcp_listeners(self) -> Iterator[Listener]:
        for family in (socket.AF_INET, socket.AF_INET6):
            for reply in self._dump(_INET_REQUEST.pack(family, socket.IPPROTO_TCP, 0, _LISTEN, b"")):
                port, address, queued, backlog, inode = _INET_REPLY.unpack_from(reply)
                yield Listener(inode, family, _host(family, address), int.from_bytes(port), queued, backlog)

    def unix_listeners(self) -> Iterator[Listener]:
        for inode, found in self._unix(1 << _UNIX_DIAG_NAME | 1 << _UNIX_DIAG_RQLEN):
            name = found.get(_UNIX_DIAG_NAME, b"")
            path = b"@" + name[1:].rstrip(b"\0") if name.startswith(b"\0") else name.partition(b"\0")[0]
            queued, backlog = struct.unpack("II", found[_UNIX_DIAG_RQLEN])
            yield Listener(inode, socket.AF_UNIX, path.decode(errors="replace"), 0, queued, backlog)

    def unix_clients(self) -> dict[int, list[int]]:
        """For each listener, the inodes of the clients in its queue, oldest first. One that has closed is 0."""
        return {
            inode: memoryview(found.get(_UNIX_DIAG_ICONS, b"")).cast("I").tolist()
            for inode, found in self._unix(1 << _UNIX_DIAG_ICONS)
        }

    def connections(self, family: int, port: int, *, accepted: bool) -> Iterator[Connection]:
        states, extensions = _ESTABLISHED | _CLOSE_WAIT, 1 << _INET_DIAG_INFO - 1
        now = monotonic()
        for reply in self._dump(_INET_REQUEST.pack(family, socket.IPPROTO_TCP, extensions, states, port.to_bytes(2))):
            _, address, _, _, inode = _INET_REPLY.unpack_from(reply)
            if bool(inode) != accepted:
                continue
            info = _attributes(reply, _INET_REPLY.size).get(_INET_DIAG_INFO, b"").ljust(_TCP_INFO.size, b"\0")
            sent, received, segments_in, segments_out = _TCP_INFO.unpack_from(info)
            # The clock is coarse, so a request often follows the last answer within one tick.
            is_unanswered = received < sent or (received == sent and segments_in > segments_out)
            yield Connection(_host(family, address), is_unanswered, now - received / 1000)

    def _unix(self, attributes: int) -> Iterator[tuple[int, dict[int, bytes]]]:
        for reply in self._dump(_UNIX_REQUEST.pack(socket.AF_UNIX, _LISTEN, attributes)):
            yield _UNIX_REPLY.unpack_from(reply)[0], _attributes(reply, _UNIX_REPLY.size)

    def _dump(self, request: bytes) -> list[bytes]:
        if sys.platform != "linux":
            raise OSError("only Linux tells of a socket's queue")
        # It is kept, since the kernel sizes its replies by earlier reads, and a long Unix queue needs a large one.
        netlink = self._netlink or socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
        self._netlink = None
        try:
            netlink.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 0, 0) + request)
            replies = list(_replies(netlink))
        except OSError:
            netlink.close()
            raise
        self._netlink = netlink
        return replies


def _replies(netlink: socket.socket) -> Iterator[bytes]:
    while True:
        data, offset = netlink.recv(1 << 16), 0
        while offset < len(data):
            length, kind, *_ = _HEADER.unpack_from(data, offset)
            reply = data[offset + _HEADER.size : offset + length]
            if kind in (_NLMSG_DONE, _NLMSG_ERROR):
                if code := -struct.unpack_from("i", reply)[0]:
                    raise OSError(code, os.strerror(code))
                return
            yield reply
            offset += _aligned(length)


def _attributes(reply: bytes, offset: int) -> dict[int, bytes]:
    found = {}
    while offset < len(reply):
        length, kind = _ATTRIBUTE.unpack_from(reply, offset)
        found[kind] = reply[offset + _ATTRIBUTE.size : offset + length]
        offset += _aligned(length)
    return found


def _aligned(length: int) -> int:
    return (length + 3) & ~3


def _host(family: int, address: bytes) -> str:
    return socket.inet_ntop(family, address[:4] if family == socket.AF_INET else address)
