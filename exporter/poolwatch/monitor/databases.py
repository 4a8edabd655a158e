"""When the monitor reads a database. While it is calm and nobody looks, the scrapes' readings must do."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence

from poolwatch.databases.targets import Targets
from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import DatabaseReading, Reading
from poolwatch.model.database import DatabaseSnapshot

VIEWED_SECONDS = 15.0  # A usual scrape interval.
TROUBLE_SECONDS = 5.0
REMEDY_SECONDS = 1.0  # Someone who is looking at a lock may end it at any moment, and must not then end another.
_SCRAPED_SECONDS = 150.0  # A target that nobody has scraped for this long is another shard's.
_PATIENCE_SECONDS = 0.5
_FEW_TARGETS = 10  # So few may all be an application's own.


def is_lock(finding: Finding) -> bool:
    """Whether one statement could end it."""
    return finding.kind == "lock-pile-up" or finding.alternatives


class DatabaseSampler:
    def __init__(self, targets: Targets, read_application: Callable[[], Awaitable[Reading]]) -> None:
        self._targets = targets
        self._read_application = read_application
        self._details: dict[str, tuple[DatabaseSnapshot, float]] = {}
        self._pools = Reading(-math.inf)  # As they were at the last read in detail.
        self._reading: asyncio.Task[None] | None = None

    def current(self, now: Reading) -> DatabaseReading:
        """Of each target, its reading in detail, unless a scrape's is much later."""
        chosen, oldest, is_detailed = [], now.at, False
        for name in self._targets.names:
            detail, scraped = self._details.get(name), self._targets.latest(name)
            if detail and not (scraped and scraped[1] > detail[1] + VIEWED_SECONDS):
                scraped, is_detailed = detail, True
            if scraped and now.at - scraped[1] < _SCRAPED_SECONDS:
                chosen.append(scraped[0])
                oldest = min(oldest, scraped[1])
        return DatabaseReading(chosen, self._pools if is_detailed else now, oldest)

    async def refresh(self, findings: Sequence[Finding], *, is_viewed: bool) -> bool:
        """Returns whether there is news. A server that is slow to answer holds up only the first look at it."""
        now = time.monotonic()
        ages = {
            name: now - self._details[name][1] if name in self._details else math.inf for name in self._targets.names
        }
        intervals = {name: self._interval(name, findings, is_viewed) for name in ages}
        due = [name for name, interval in intervals.items() if interval is not None and ages[name] >= interval]
        if due and not self._reading:
            self._reading = asyncio.create_task(self._read(due))
        if not self._reading:
            return False
        is_first_look = any(ages[name] > 2 * VIEWED_SECONDS for name in due)
        await asyncio.wait([self._reading], timeout=None if is_first_look else _PATIENCE_SECONDS)
        if not self._reading.done():
            return False
        read, self._reading = self._reading, None
        read.result()
        return True

    def _interval(self, name: str, findings: Sequence[Finding], is_viewed: bool) -> float | None:
        troubles = [one for one in findings if one.is_trouble]
        own = [one for one in troubles if (one.link, one.subject) == ("database", name) and one.kind != "database-down"]
        if is_viewed and any(map(is_lock, own)):
            return REMEDY_SECONDS
        is_suspected = is_viewed or any(one.link != "database" for one in troubles)
        if own or (is_suspected and len(self._targets.names) <= _FEW_TARGETS):
            return TROUBLE_SECONDS
        return VIEWED_SECONDS if is_viewed else None

    async def _read(self, names: Sequence[str]) -> None:
        snapshots = await self._targets.snapshots(names, detail=True)
        self._pools, now = await self._read_application(), time.monotonic()
        kept = {name: one for name, one in self._details.items() if name in self._targets}
        self._details = kept | {one.target: (one, now) for one in snapshots}
