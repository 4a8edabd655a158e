"""Durations, bucketed."""

from dataclasses import dataclass
from operator import add

# In seconds. Every threshold of a shipped rule is an edge, so that a quantile is never interpolated across it.
EDGES = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0)


@dataclass(frozen=True, slots=True)
class Histogram:
    """`counts[i]` durations fell in (EDGES[i - 1], EDGES[i]]. The last count is of those beyond every edge."""

    counts: tuple[int, ...] = (0,) * (len(EDGES) + 1)
    seconds: float = 0.0

    @property
    def count(self) -> int:
        return sum(self.counts)

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(tuple(map(add, self.counts, other.counts)), self.seconds + other.seconds)
