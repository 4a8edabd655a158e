"""The `listener` label: an address, with whatever would differ after a restart masked."""

import re
import socket
import tempfile
from pathlib import Path

from poolwatch.model.labels import MAX_NAME_LENGTH, OTHER
from poolwatch.prefork.sock_diag import Listener

MAX_LISTENERS = 50
_UNSTABLE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{5,}|\d{3,}")


def _ephemeral_ports() -> range:
    try:
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    except OSError:
        return range(32768, 61000)
    # Some hosts widen the range over the ports that servers are given.
    return range(max(low, 32768), high + 1)


class ListenerNames:
    def __init__(self, settings: str) -> None:
        """An address that is in the settings, which are the command and its environment, was chosen by someone."""
        self._settings = settings
        self._ephemeral = _ephemeral_ports()
        self._known: set[str] = set()

    def of(self, listener: Listener) -> str:
        name = self._path(listener.host) if listener.family == socket.AF_UNIX else self._address(listener)
        if len(self._known) < MAX_LISTENERS:
            self._known.add(name)
        return name if name in self._known else OTHER

    def _address(self, listener: Listener) -> str:
        host = f"[{listener.host}]" if listener.family == socket.AF_INET6 else listener.host
        is_chosen = listener.port not in self._ephemeral or re.search(rf"\b{listener.port}\b", self._settings)
        return f"{host}:{listener.port if is_chosen else '*'}"

    def _path(self, path: str) -> str:
        if path not in self._settings:
            temporary = tempfile.gettempdir()
            # mkdtemp's names cannot be told from words.
            is_temporary = Path(path).parent.parent.is_relative_to(temporary)
            path = f"{temporary}/*" if is_temporary else _UNSTABLE.sub("*", path)
        return f"unix:{path if path.isprintable() else repr(path)[1:-1]}"[:MAX_NAME_LENGTH]
