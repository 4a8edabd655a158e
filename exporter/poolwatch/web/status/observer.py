"""Takes the snapshots that a diagnosis needs, only while someone asks, and once for all who do."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from poolwatch.diagnosis.stacks import StackGroup
from poolwatch.diagnosis.trends import RECENT_SECONDS, WINDOW_SECONDS
from poolwatch.web.sources import Sources
from poolwatch.web.status.report import report
from poolwatch.web.status.shared import Shared
from poolwatch.web.status.threads import sample_stacks

log = logging.getLogger(__name__)

REFRESH_SECONDS = 1.5  # A little under the page's own period, so that a lone viewer gets news each time.
DATABASE_SECONDS = 15.0  # A usual scrape interval.
STACKS_SECONDS = 10.0
FIRST_WINDOW_SECONDS = 1.0  # The first viewer waits this long, so that even the first answer has rates.
APPLICATION_TIMEOUT_SECONDS = 3.0
_DATABASE_PATIENCE_SECONDS = 0.5
_STACKS_PATIENCE_SECONDS = 2.0
_SPARSE_SECONDS = 10.0  # Between the readings that are kept beyond the recent ones.


class Observer:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._readings: list[Reading] = []
        self._failure = ""
        self._application = Shared(lambda: asyncio.to_thread(sources.application))
        self._databases = Shared(self._read_databases)
        self._stacks = Shared(lambda: asyncio.to_thread(sample_stacks, sources.stacks))
        self._status = Shared(self._observe)

    async def status(self) -> bytes:
        return await self._status.get(REFRESH_SECONDS)

    async def stacks(self) -> list[StackGroup]:
        return await self._stacks.get(0)

    async def _observe(self) -> bytes:
        databases, _ = await asyncio.gather(self._recent_databases(), self._ensure_a_baseline())
        self._readings = worth_keeping([*self._readings, await self._read_application()])
        seen = Observation(tuple(self._readings), databases)
        findings = await asyncio.to_thread(diagnose, seen)
        jammed = any(finding.link == "executor" and finding.role == "cause" for finding in findings)
        if jammed and (stacks := await self._stacks.get_soon(STACKS_SECONDS, _STACKS_PATIENCE_SECONDS)):
            seen = replace(seen, stacks=stacks)
            findings = await asyncio.to_thread(diagnose, seen)
        return await asyncio.to_thread(lambda: json.dumps(report(seen, findings), allow_nan=False).encode())

    async def _ensure_a_baseline(self) -> None:
        last = self._readings[-1] if self._readings else None
        if last is None or last.failure or time.monotonic() - last.at > WINDOW_SECONDS:
            self._readings = [first := await self._read_application()]
            parts = first.application
            if parts.executors or parts.connection_pools or parts.operations or parts.event_loops:
                await asyncio.sleep(FIRST_WINDOW_SECONDS)

    async def _recent_databases(self) -> DatabaseReading:
        """A server that is slow to answer holds up the first answer only."""
        recent = await self._databases.get_soon(DATABASE_SECONDS, _DATABASE_PATIENCE_SECONDS)
        return recent or await self._databases.get(DATABASE_SECONDS)

    async def _read_databases(self) -> DatabaseReading:
        snapshots = await self._sources.targets.snapshots(detail=True)
        return DatabaseReading(snapshots, await self._read_application() if snapshots else Reading(time.monotonic()))

    async def _read_application(self) -> Reading:
        try:
            application = await asyncio.wait_for(self._application.get(0), APPLICATION_TIMEOUT_SECONDS)
        except Exception as error:
            failure = "it did not answer" if isinstance(error, TimeoutError) else f"it raised {type(error).__name__}"
            if failure != self._failure:
                log.exception("the status page could not read the application")
            self._failure = failure
            return Reading(time.monotonic(), failure=failure)
        self._failure = ""
        return Reading(time.monotonic(), application)


def worth_keeping(readings: Sequence[Reading]) -> list[Reading]:
    """All the recent ones, and a few more that reach back just over the window."""
    now = readings[-1].at
    kept = [readings[0]]
    for reading in readings[1:]:
        if now - reading.at >= WINDOW_SECONDS:
            kept = [reading]
        elif now - reading.at <= RECENT_SECONDS or reading.at - kept[-1].at >= _SPARSE_SECONDS:
            kept.append(reading)
    return kept
