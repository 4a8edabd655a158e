"""The addresses at which an application's connections reach this same server."""

import os
import socket
from collections.abc import Mapping
from ipaddress import ip_address


def server_addresses(peer: str, variables: Mapping[str, str]) -> frozenset[str]:
    """A wrong address would tie a pooled connection to another server's session, so none is guessed."""
    addresses = {peer}
    main_port = variables.get("port")
    # A loopback peer alone proves nothing: it may be a tunnel, a proxy or a container's published port.
    same_host = variables.get("hostname") == socket.gethostname()
    if peer.startswith("/"):
        bound = set(variables.get("bind_address", "").split(","))
        listens = variables.get("skip_networking") == "OFF" and bound & {"", "*", "::", "0.0.0.0", "127.0.0.1"}
        if same_host and listens:
            addresses.add(f"127.0.0.1:{main_port}")
        return frozenset(addresses)
    ip, _, port = peer.rpartition(":")
    if port in (main_port, variables.get("admin_port"), variables.get("extra_port")):
        addresses.add(f"{ip}:{main_port}")
        if same_host and ip_address(ip).is_loopback and os.path.isabs(path := variables.get("socket", "")):
            addresses.add(os.path.realpath(path))
    return frozenset(addresses)
