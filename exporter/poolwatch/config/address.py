"""The address to listen on."""

import re
from collections.abc import Iterable

from poolwatch.errors import ConfigError

DEFAULT_ADDRESS = "127.0.0.1:10480"


def each_address(given: str | Iterable[str]) -> list[str]:
    addresses = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not addresses:
        raise ConfigError("name at least one address to listen on")
    if twice := next((one for one in addresses if addresses.count(one) > 1 and parse_address(one)[1]), None):
        raise ConfigError(f"the listen address {twice} is given twice")
    return addresses


def parse_address(address: str) -> tuple[str, int]:
    """An empty host means every interface, and port 0 any free port."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+(?:%\w+)?)]|([\w.-]*)):([0-9]{1,5})", str(address))
    if not match or int(match[3]) > 65535:
        raise ConfigError(f"the listen address must be HOST:PORT, as in {DEFAULT_ADDRESS}, [::1]:10480 or :10480")
    return match[1] or match[2], int(match[3])
