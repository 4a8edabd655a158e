"""The label on which Prometheus matches an application's connections with a database exporter's sessions."""

import hashlib
import os
import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path


def _this_host() -> str:
    """Clones of a machine or a container may share a name. On Linux, each still has its own boot or network."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/net")
    return socket.gethostname()


_THIS_HOST = _this_host()  # Read now, since in an incident the process may have no file descriptor left.


def server_label(address: str) -> str:
    """A hash of the address. One that means something else on each host is hashed together with this host."""
    address = address.removeprefix("::ffff:")
    scope = "" if _is_routable(address) else _THIS_HOST
    return hashlib.blake2s(os.fsencode(f"{scope} {address}"), digest_size=8).hexdigest()


def _is_routable(address: str) -> bool:
    try:
        ip = ip_address(address.rpartition(":")[0])
    except ValueError:  # A Unix socket.
        return False
    return not (ip.is_loopback or ip.is_link_local or ip.is_unspecified)
