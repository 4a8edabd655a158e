"""Text from a server, made safe for a terminal."""

import sys
from collections.abc import Iterable

from poolwatch.diagnosis.words import printable


def print_lines(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))
