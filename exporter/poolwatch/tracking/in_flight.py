"""Things under way: waits, tasks, checkouts and operations. All wait, hold and age logic is here."""

from collections import OrderedDict
from collections.abc import Hashable
from sys import maxsize

from poolwatch.runtime.gil import has_gil
from poolwatch.tracking.counters import BATCH, OK, Timings


class InFlight:
    """When each one in flight began, how long the ended ones took, and for how long `limit` were in flight at once."""

    __slots__ = (
        "_busy_seconds",
        "_filled_at",
        "_pending",
        "_saturated_seconds",
        "_saturation",
        "limit",
        "since",
        "timings",
    )

    def __init__(self, limit: int | None = None, *, long: bool = False) -> None:
        """`long` is for a queue that may hold millions, where a plain dict would be slow to find its first entry."""
        # To begin one, write to it. Without the GIL, iterating an OrderedDict while it changes crashes CPython 3.14.
        self.since: dict[Hashable, float] = OrderedDict() if long and has_gil() else {}
        self.timings = Timings()
        self._pending = self.timings.pending  # Written directly: a call to Timings.add shows in the cost of a task.
        self.set_limit(limit)
        self._filled_at: dict[None, float] = {}  # A dict, since its pop gives the value to one taker only.
        self._saturation = Timings()
        self._busy_seconds = self._saturated_seconds = 0.0

    def set_limit(self, limit: int | None) -> None:
        self.limit = limit or maxsize

    def serve(self, waits: "InFlight", ticket: Hashable, key: Hashable, now: float) -> None:
        """End a wait, if it is still open, and begin what it waited for."""
        since = waits.since.pop(ticket, None)
        if since is None:
            return
        batch = waits._pending[OK]
        batch.append(now - since)
        self.since.setdefault(key, now)
        if len(self.since) >= self.limit:
            self._filled_at.setdefault(None, now)
        if len(batch) > BATCH:
            waits.timings.read()

    def end(self, key: Hashable, now: float, outcome: int = OK) -> bool:
        """False if it is not open. Of several callers that race to end it, exactly one gets True."""
        since = self.since.pop(key, None)
        if since is None:
            return False
        batch = self._pending[outcome]
        batch.append(now - since)
        if len(batch) > BATCH:
            self.timings.read()
        if self._filled_at and not self.full:
            self._saturation.add(max(now - self._filled_at.pop(None, now), 0.0))
        return True

    @property
    def full(self) -> bool:
        return len(self.since) >= self.limit

    def oldest(self) -> float | None:
        while True:
            try:
                return next(iter(self.since.values()), None)
            except (RuntimeError, KeyError):
                continue  # Another thread changed it between iter() and next().

    def read_seconds(self, closed_seconds: float, now: float) -> tuple[float, float]:
        """Busy and saturated time so far, those in flight included, so that both keep rising in a stall."""
        busy = closed_seconds + sum(max(now - since, 0.0) for since in self.since.copy().values())
        saturated = self._saturation.read()[0].seconds
        if self.full:
            saturated += max(now - self._filled_at.setdefault(None, now), 0.0)
        else:
            self._filled_at.pop(None, None)  # The limit was raised, or a begin lost a race with an end.
        # One that ends mid-read is missed for the moment, and a counter must not dip.
        self._busy_seconds = max(self._busy_seconds, busy)
        self._saturated_seconds = max(self._saturated_seconds, saturated)
        return self._busy_seconds, self._saturated_seconds
