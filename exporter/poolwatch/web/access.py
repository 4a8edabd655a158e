"""Who may see the paths that show statements and stacks."""

import ipaddress
import re
from functools import lru_cache

_HOW_TO_TURN_ON = """\
This page is off, because it shows statements and stacks and this listener is open to the network.
To turn it on, require a login with --web.config.file (basic_auth_users, or RequireAndVerifyClientCert),
or add a loopback listener by repeating the flag: --web.listen-address=:10480 --web.listen-address=127.0.0.1:10481.
/metrics is not affected.
"""
_FOREIGN_HOST = "This page answers only to localhost or a loopback address in the Host header.\n"


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def refusal_of_detail(*, listening_on: str, host_header: str, authenticated: bool) -> str | None:
    """Why a detail path must not answer, or None if it may."""
    if authenticated:
        return None
    if not is_loopback(listening_on):
        return _HOW_TO_TURN_ON
    # Any site can point a name of its own at 127.0.0.1, and so read this one through a visitor's browser.
    host = re.fullmatch(r"(?:\[([0-9a-f:.]+)]|([\w.-]+?)\.?)(?::[0-9]+)?", host_header.lower())
    return None if host and (host[2] == "localhost" or is_loopback(host[1] or host[2])) else _FOREIGN_HOST
