"""Exact counting from many threads, none of which ever waits for a lock.

Hooks also run inside finalizers, signal handlers and forked children, where waiting could hang the application.
"""

from bisect import bisect_right
from itertools import count, repeat
from operator import sub

from poolwatch.model.application import OUTCOMES
from poolwatch.model.histogram import EDGES, Histogram
from poolwatch.runtime.threads import new_lock

OK, ERROR, TIMEOUT, CANCELLED = range(len(OUTCOMES))
BATCH = 512
_MAX_NAMES = 20
_NOTHING_THERE = ("Empty", "StopIteration", "_StopIteration")  # The last is Starlette's.


def outcome_of(error: BaseException | None) -> int:
    if error is None:
        return OK
    # By name, so that a library's own TimeoutError, such as SQLAlchemy's, counts without being imported.
    names = {kind.__name__ for kind in type(error).__mro__}
    if "TimeoutError" in names:
        return TIMEOUT
    return CANCELLED if names & {"CancelledError", "GeneratorExit"} else ERROR


def outcome_of_task(error: BaseException | None) -> int:
    """A worker that polls a queue or steps an iterator raises to say that there is nothing, which is no failure."""
    return OK if type(error).__name__ in _NOTHING_THERE else outcome_of(error)


def class_name(error: BaseException) -> str:
    """With its package, since many a library has a TimeoutError. Never the message, which may hold anything."""
    kind = type(error)
    while isinstance(error, BaseExceptionGroup):
        kind = type(error := error.exceptions[0])
    package = str(kind.__module__).partition(".")[0]
    return kind.__name__ if package in ("builtins", "__main__") else f"{package}.{kind.__name__}"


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

    __slots__ = ("_flushing", "_totals", "pending")

    def __init__(self) -> None:
        self.pending: tuple[list[float], ...] = tuple([] for _ in OUTCOMES)
        self._totals = (Histogram(), dict.fromkeys(OUTCOMES, 0))
        self._flushing = new_lock()

    def add(self, seconds: float, outcome: int = OK) -> None:
        batch = self.pending[outcome]
        batch.append(seconds)
        if len(batch) > BATCH:
            self.read()

    def read(self) -> tuple[Histogram, dict[str, int]]:
        """While another thread is flushing, this lacks the latest batch."""
        if any(self.pending) and self._flushing.acquire(blocking=False):
            try:
                self._flush()
            finally:
                self._flushing.release()
        return self._totals

    def _flush(self) -> None:
        for outcome, pending in zip(OUTCOMES, self.pending, strict=True):
            if batch := pending[:]:
                del pending[: len(batch)]
                if max(batch) > EDGES[0]:  # Otherwise all fall in one bucket, in any order.
                    batch.sort()
                ends = [*map(bisect_right, repeat(batch), EDGES), len(batch)]
                histogram, outcomes = self._totals
                histogram += Histogram(tuple(map(sub, ends, [0, *ends])), sum(batch))
                self._totals = (histogram, {**outcomes, outcome: outcomes[outcome] + len(batch)})


class Tally:
    """Counts by name. Beyond a cap, new names are left out."""

    __slots__ = ("_counts",)

    def __init__(self) -> None:
        self._counts: dict[str, Count] = {}

    def add(self, name: str) -> None:
        if name in self._counts or len(self._counts) < _MAX_NAMES:
            self._counts.setdefault(name, Count()).add()

    def read(self) -> dict[str, float]:
        return {name: count.value for name, count in self._counts.copy().items()}
