"""Text from a server, made safe for a terminal."""

import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """Control characters become visible escapes, so that a name can neither move the cursor nor forge a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))
