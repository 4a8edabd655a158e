"""Pools in which some checkouts rightly last for hours, as a subscription or a stream of events does."""

from collections.abc import Hashable
from dataclasses import replace
from time import monotonic

from poolwatch.model.application import LONG_HOLD_SECONDS, ConnectionPoolSnapshot
from poolwatch.tracking.connections import ConnectionTracker

_CROWDED_RATIO = 0.5


class LastingTracker(ConnectionTracker):
    """Those in `lasting` are in use and listed like any other, but their age would read as a leak.

    So it counts only once the pool is crowded, as it will be if they really do leak.
    """

    def reset(self) -> None:
        super().reset()
        self.lasting: set[Hashable] = set()

    def expect_to_last(self, key: Hashable) -> None:
        if key in self.holds.since:
            self.lasting.add(key)

    def check_in(self, key: Hashable) -> None:
        super().check_in(key)
        self.lasting.discard(key)

    def utilization(self, pool: ConnectionPoolSnapshot) -> float | None:
        return pool.utilization

    def snapshot(self, name: str) -> ConnectionPoolSnapshot:
        pool = super().snapshot(name)
        utilization = self.utilization(pool)
        lasting = set() if (utilization or 0) > _CROWDED_RATIO else self.lasting.copy()
        starts, now = [since for key, since in self.holds.since.copy().items() if key not in lasting], monotonic()
        long_held = sum(now - since > LONG_HOLD_SECONDS for since in starts)
        return replace(pool, utilization=utilization, oldest_checkout_at=min(starts, default=None), long_held=long_held)
