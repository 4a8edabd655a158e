"""Things under way: waits, tasks, checkouts and operations. All wait, hold and age logic is here."""

from collections import OrderedDict
from collections.abc import Hashable
from math import inf

from poolwatch.instrument.tallies import OK, Timings


class Spans:
    """When each open span began, and how long the closed ones took."""

    __slots__ = ("since", "timings")

    def __init__(self) -> None:
        self.since: dict[Hashable, float] = {}
        self.timings = Timings()

    def end(self, key: Hashable, now: float, outcome: int = OK) -> bool:
        """False if it is not open. Of several callers that race to end it, exactly one gets True."""
        since = self.since.pop(key, None)
        if since is None:
            return False
        self.timings.add(now - since, outcome)
        return True

    def oldest(self) -> float | None:
        return min(self.since.copy().values(), default=None)


class Queue(Spans):
    """Spans that may number millions. They begin in order, so the oldest is the first."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__()
        # A plain dict finds its first entry only after stepping over every deleted one.
        self.since = OrderedDict()

    def oldest(self) -> float | None:
        while True:
            try:
                return next(iter(self.since.values()), None)
            except (RuntimeError, KeyError):
                continue  # Another thread changed it between iter() and next().


class Slots(Spans):
    """Spans that each take one of a limited number of workers or connections."""

    __slots__ = ("_busy_seconds", "_filled_at", "_saturated_seconds", "_saturation", "limit")

    def __init__(self) -> None:
        super().__init__()
        self.limit = inf
        self._filled_at: dict[None, float] = {}  # A dict, since its pop gives the value to one taker only.
        self._saturation = Timings()
        self._busy_seconds = self._saturated_seconds = 0.0

    def begin(self, key: Hashable, now: float) -> None:
        self.since.setdefault(key, now)
        if len(self.since) >= self.limit:
            self._filled_at.setdefault(None, now)

    def end(self, key: Hashable, now: float, outcome: int = OK) -> bool:
        if not Spans.end(self, key, now, outcome):
            return False
        if self._filled_at and len(self.since) < self.limit:
            filled_at = self._filled_at.pop(None, now)
            self._saturation.add(max(now - filled_at, 0.0))
        return True

    @property
    def full(self) -> bool:
        return len(self.since) >= self.limit

    def read_seconds(self, closed_seconds: float, now: float) -> tuple[float, float]:
        """Busy and saturated time so far, open spans included, so that both keep rising in a stall."""
        busy = closed_seconds + sum(max(now - since, 0.0) for since in self.since.copy().values())
        saturated = self._saturation.read()[0].seconds
        if self.full:
            saturated += max(now - self._filled_at.get(None, now), 0.0)
        else:
            self._filled_at.pop(None, None)  # The limit was raised, or a begin lost a race with an end.
        # A span that closes mid-read is missed for the moment, and a counter must not dip.
        self._busy_seconds = max(self._busy_seconds, busy)
        self._saturated_seconds = max(self._saturated_seconds, saturated)
        return self._busy_seconds, self._saturated_seconds
