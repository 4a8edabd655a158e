"""Connections opened and closed."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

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
        self._sweep_at = 0

    def follow(self, connection: T) -> T:
        """Count it as opened, unless it is known already."""
        reference = weakref.ref(connection)
        if reference not in self._followed:
            self.opened.add()
            self._followed[reference] = True
            if len(self._followed) > self._sweep_at:  # Bounds memory where nobody scrapes.
                self._sweep()
        return connection

    def follow_all(self, connections: Iterable[object]) -> None:
        for connection in connections:
            self.follow(connection)

    def _sweep(self) -> None:
        for reference in self._followed.copy():
            connection = reference()
            if (connection is None or self._is_closed(connection)) and self._followed.pop(reference, False):
                self.closed.add()
        self._sweep_at = 2 * len(self._followed) + 16

    def read(self) -> tuple[int, int]:
        self._sweep()
        return self.opened.value, self.closed.value
