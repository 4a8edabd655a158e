"""Exact counting from many threads with no lock.

Hooks also run inside finalizers, signal handlers and forked children, where a lock could hang the application.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import count

from poolwatch.model.application import OUTCOMES
from poolwatch.model.histogram import EDGES, Histogram

# A row holds the buckets, then these.
_SECONDS = len(EDGES) + 1
OK, ERROR, TIMEOUT, CANCELLED = _OUTCOME_COLUMNS = range(_SECONDS + 1, _SECONDS + 1 + len(OUTCOMES))


def outcome_of(error: BaseException | None) -> int:
    if error is None:
        return OK
    # By name, so that a library's own TimeoutError, such as SQLAlchemy's, counts without being imported.
    names = {kind.__name__ for kind in type(error).__mro__}
    if "TimeoutError" in names:
        return TIMEOUT
    return CANCELLED if names & {"CancelledError", "GeneratorExit"} else ERROR


class Count:
    __slots__ = ("_count", "add")

    def __init__(self) -> None:
        self._count = count()
        self.add = self._count.__next__  # One atomic step.

    @property
    def value(self) -> int:
        # Its repr, "count(7)", is the only way to read it without advancing it.
        return int(repr(self._count)[6:-1])


class Timings:
    """Durations and their outcomes. A writer borrows a row to itself, and a reader adds up all the rows."""

    __slots__ = ("_free", "_rows")

    def __init__(self) -> None:
        self._rows: list[list[float]] = []
        self._free: list[list[float]] = []

    def add(self, seconds: float | None, outcome: int = OK) -> None:
        """With no duration, only the outcome is counted."""
        try:
            row = self._free.pop()
        except IndexError:
            row = [0] * _OUTCOME_COLUMNS.stop
            self._rows.append(row)
        if seconds is not None:
            row[bisect_left(EDGES, seconds)] += 1
            row[_SECONDS] += seconds
        row[outcome] += 1
        self._free.append(row)

    def read(self) -> tuple[Histogram, dict[str, float]]:
        total: Sequence[float] = tuple(map(sum, zip(*self._rows, strict=True))) or (0,) * _OUTCOME_COLUMNS.stop
        histogram = Histogram(tuple(map(int, total[:_SECONDS])), total[_SECONDS])
        return histogram, dict(zip(OUTCOMES, total[OK:], strict=True))
