"""Rates and quantiles, from the totals in two snapshots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Generic

from poolwatch.model.histogram import EDGES, Histogram
from poolwatch.model.merging import N

RECENT_SECONDS = 15.0  # For rates, which must follow an incident as it turns.
WINDOW_SECONDS = 60.0  # For quantiles and error ratios, which need many events.


@dataclass(frozen=True, slots=True)
class Change(Generic[N]):
    before: N
    after: N
    seconds: float  # 0 when there is one snapshot only.

    def increase(self, total: Callable[[N], float]) -> float:
        return max(total(self.after) - total(self.before), 0)

    def rate(self, total: Callable[[N], float]) -> float | None:
        return self.increase(total) / self.seconds if self.seconds else None

    def durations(self, histogram: Callable[[N], Histogram]) -> Histogram:
        before, after = histogram(self.before), histogram(self.after)
        counts = tuple(max(new - old, 0) for old, new in zip(before.counts, after.counts, strict=True))
        return Histogram(counts, max(after.seconds - before.seconds, 0.0))

    def outcomes(self, finished: Callable[[N], Mapping[str, float]]) -> dict[str, float]:
        before = finished(self.before)
        return {outcome: max(total - before.get(outcome, 0), 0) for outcome, total in finished(self.after).items()}


@dataclass(frozen=True, slots=True)
class Trend(Generic[N]):
    """One pool's, operation's, loop's or process's snapshots, each with its time, the oldest first."""

    points: Sequence[tuple[float, N]]

    @property
    def now(self) -> N:
        return self.points[-1][1]

    def age(self, since: float | None) -> float:
        return 0.0 if since is None else max(self.points[-1][0] - since, 0.0)

    def over(self, seconds: float) -> Change[N]:
        """From the earliest snapshot within that time, or else from the one before the latest."""
        earlier = self.points[:-1] or self.points
        at, before = next((point for point in earlier if self.age(point[0]) <= seconds), earlier[-1])
        return Change(before, self.now, self.age(at))

    @property
    def recent(self) -> Change[N]:
        return self.over(RECENT_SECONDS)

    @property
    def window(self) -> Change[N]:
        at, before = self.points[0]
        return Change(before, self.now, self.age(at))


def quantile(histogram: Histogram, ratio: float) -> float | None:
    """Interpolated within its bucket, as Prometheus does. It is for comparing with an edge, and not for showing."""
    if not (bucket := bucket_of(histogram, ratio)):
        return None
    low, high = bucket[0], min(bucket[1], EDGES[-1])
    below = count_within(histogram, low) if low else 0
    within = histogram.counts[EDGES.index(low) + 1 if low else 0]
    return low + (high - low) * (histogram.count * ratio - below) / within


def bucket_of(histogram: Histogram, ratio: float) -> tuple[float, float] | None:
    """All that a histogram knows of a quantile: the edges between which it lies. The last bucket has no upper one."""
    rank = histogram.count * ratio
    for low, high, within in zip((0.0, *EDGES), (*EDGES, inf), histogram.counts, strict=True):
        if within and rank <= within:
            return low, high
        rank -= within
    return None


def upper_bound(histogram: Histogram, ratio: float) -> float | None:
    return bucket[1] if (bucket := bucket_of(histogram, ratio)) else None


def mean(histogram: Histogram) -> float | None:
    return histogram.seconds / events if (events := histogram.count) else None


def count_within(histogram: Histogram, edge: float) -> int:
    return sum(histogram.counts[: EDGES.index(edge) + 1])


def failures(outcomes: Mapping[str, float]) -> tuple[float, float]:
    """Errors and timeouts, and all results. A cancellation is not a result."""
    failed = outcomes.get("error", 0) + outcomes.get("timeout", 0)
    return failed, failed + outcomes.get("ok", 0)
