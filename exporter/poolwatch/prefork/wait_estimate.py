"""Queue waits that no worker can measure, from repeated looks at a first-in, first-out queue."""

from bisect import bisect_left
from collections.abc import Sequence

from poolwatch.model.histogram import EDGES, Histogram

_JITTER_SECONDS = 0.02  # Between two readings of one arrival.


class WaitEstimate:
    """Each wait is right to within the time between two looks."""

    def __init__(self) -> None:
        self._counts = list(Histogram().counts)
        self._seconds = 0.0
        self._arrivals: Sequence[float] = ()
        self._looked_at = 0.0

    def look(self, arrivals: Sequence[float], now: float) -> None:
        """`arrivals` are of all who wait now, oldest first. Whoever came before the oldest has left the queue."""
        left = bisect_left(self._arrivals, arrivals[0] - _JITTER_SECONDS) if arrivals else len(self._arrivals)
        for arrival in self._arrivals[:left]:
            self._add((self._looked_at + now) / 2 - arrival, 1)
        self._arrivals, self._looked_at = arrivals, now

    def read(self, started: int) -> Histogram:
        """The rest of those that have started came and went between two looks."""
        if (unseen := started - sum(self._counts)) > 0:
            self._add(0.0, unseen)
        return Histogram(tuple(self._counts), self._seconds)

    def _add(self, seconds: float, times: int) -> None:
        self._counts[bisect_left(EDGES, seconds)] += times
        self._seconds += max(seconds, 0.0) * times
