"""Exact counting from many threads, none of which ever waits for a lock.

Hooks also run inside finalizers, signal handlers and forked children, where waiting could hang the application.
"""

import threading
from bisect import bisect_right
from itertools import count, repeat
from operator import sub

from poolwatch.model.application import OUTCOMES
from poolwatch.model.histogram import EDGES, Histogram

OK, ERROR, TIMEOUT, CANCELLED = range(len(OUTCOMES))
BATCH = 512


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
    """Durations by outcome. A writer only appends, and they are bucketed in batches, which costs far less."""

    __slots__ = ("_filed", "_filing", "unfiled")

    def __init__(self) -> None:
        self.unfiled: tuple[list[float], ...] = tuple([] for _ in OUTCOMES)
        self._filed = (Histogram(), dict.fromkeys(OUTCOMES, 0))
        self._filing = threading.Lock()

    def add(self, seconds: float, outcome: int = OK) -> None:
        batch = self.unfiled[outcome]
        batch.append(seconds)
        if len(batch) > BATCH:
            self.read()

    def read(self) -> tuple[Histogram, dict[str, int]]:
        """While another thread is filing, this lacks the latest batch."""
        if any(self.unfiled) and self._filing.acquire(blocking=False):
            try:
                self._file()
            finally:
                self._filing.release()
        return self._filed

    def _file(self) -> None:
        for outcome, unfiled in zip(OUTCOMES, self.unfiled, strict=True):
            if batch := unfiled[:]:
                del unfiled[: len(batch)]
                if max(batch) > EDGES[0]:  # Otherwise all fall in one bucket, in any order.
                    batch.sort()
                ends = [*map(bisect_right, repeat(batch), EDGES), len(batch)]
                histogram, outcomes = self._filed
                histogram += Histogram(tuple(map(sub, ends, [0, *ends])), sum(batch))
                self._filed = (histogram, {**outcomes, outcome: outcomes[outcome] + len(batch)})
