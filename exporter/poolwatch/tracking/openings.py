"""Connections opened and closed."""

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from poolwatch.tracking.call_sites import Site, call_site, describe
from poolwatch.tracking.counters import Count

T = TypeVar("T")


class Openings:
    """An integration either counts both events, or has each connection followed until it is found closed."""

    def __init__(self, is_closed: Callable[[Any], bool]) -> None:
        self.opened = Count()
        self.closed = Count()
        self.discarded = Count()
        self._is_closed = is_closed
        self._followed: dict[weakref.ref[Any], bool] = {}
        self._sites: dict[weakref.ref[Any], Site | None] = {}
        self._sweep_at = 0

    def follow(self, connection: T) -> T:
        """Count it as opened, unless it is known already."""
        reference = weakref.ref(connection)
        if reference not in self._followed:
            self.opened.add()
            self._followed[reference] = True
            self.note_site(connection)
        return connection

    def note_site(self, connection: object) -> None:
        self._sites[weakref.ref(connection)] = call_site(sys._getframe(1))
        if len(self._sites) > self._sweep_at:  # Bounds memory where nobody scrapes.
            self._sweep()

    def follow_all(self, connections: Iterable[object]) -> None:
        for connection in connections:
            self.follow(connection)

    def _sweep(self) -> None:
        for reference in self._sites.copy():
            if (connection := reference()) is None or self._is_closed(connection):
                self._sites.pop(reference, None)
                if self._followed.pop(reference, False):
                    self.closed.add()
        self._sweep_at = 2 * len(self._sites) + 16

    def by_site(self) -> dict[str, int]:
        """Those that are open, by the line that opened them."""
        return {describe(site): count for site, count in Counter(self._sites.copy().values()).most_common(5) if site}

    def latest(self) -> object:
        return next((reference() for reference in reversed(self._sites.copy())), None)

    def read(self) -> tuple[int, int]:
        self._sweep()
        return self.opened.value, self.closed.value
