"""The one sampler: it keeps the history, and diagnoses each new observation."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from poolwatch.diagnosis.stacks import StackGroup, group_stacks
from poolwatch.diagnosis.trends import RECENT_SECONDS, WINDOW_SECONDS
from poolwatch.monitor.sources import Sources
from poolwatch.runtime.single_flight import SingleFlight
from poolwatch.runtime.threads import sleep

log = logging.getLogger(__name__)

REFRESH_SECONDS = 1.5  # A little under the page's own period, so that a lone viewer gets news each time.
CALM_SECONDS = 5.0  # Between samples while nobody looks and nothing is wrong.
DATABASE_SECONDS = 15.0  # A usual scrape interval.
STACKS_SECONDS = 10.0
STACK_SAMPLES = 3
STACK_GAP_SECONDS = 0.5
FIRST_WINDOW_SECONDS = 1.0  # The first sample waits this long for a second reading, so that even it has rates.
APPLICATION_TIMEOUT_SECONDS = 3.0
_VIEWER_SECONDS = 5.0  # Whoever has not asked for this long has left.
_DATABASE_PATIENCE_SECONDS = 0.5
_STACKS_PATIENCE_SECONDS = 5.0
_SPARSE_SECONDS = 10.0  # Between the readings that are kept beyond the recent ones.


@dataclass(frozen=True)
class Diagnosis:
    seen: Observation
    findings: Sequence[Finding]


class Monitor:
    """Lives on one event loop, from `run` until that is cancelled."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._application = SingleFlight("poolwatch-sample", lambda _: sources.application.snapshot())
        self._stacks = SingleFlight("poolwatch-stacks", lambda _: self._sample_stacks())
        self._diagnose = SingleFlight("poolwatch-diagnose", lambda _: Diagnosis(self._seen, diagnose(self._seen)))
        self._seen = Observation((), DatabaseReading((), Reading(-math.inf)))
        self._latest: Diagnosis | None = None
        self._is_whole = False  # Whether the latest was made for a viewer, and so has every database.
        self._asked_at = self._stacks_at = self._databases_at = -math.inf
        self._databases: asyncio.Task[DatabaseReading] | None = None
        self._failure = ""
        self._viewer, self._sampled = asyncio.Event(), asyncio.Event()

    async def diagnosis(self) -> Diagnosis:
        """For a viewer: of everything, and no older than the refresh period."""
        self._asked_at = asked_at = time.monotonic()
        while not (self._latest and self._is_whole and asked_at - self._latest.seen.at < REFRESH_SECONDS):
            self._viewer.set()
            await self._sampled.wait()
        return self._latest

    async def stacks(self) -> list[StackGroup]:
        return await self._stacks.request()

    async def run(self) -> None:
        try:
            while True:
                await self._sample()
                is_calm = not (self._latest and self._latest.findings)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._viewer.wait(), CALM_SECONDS if is_calm else REFRESH_SECONDS)
        finally:
            for flight in (self._application, self._stacks, self._diagnose):
                flight.close()

    async def _sample(self) -> None:
        is_viewed = time.monotonic() - self._asked_at < _VIEWER_SECONDS
        try:
            databases, _ = await asyncio.gather(self._read_databases(is_viewed), self._ensure_a_baseline())
            readings = worth_keeping([*self._seen.readings, await self._read_application()])
            self._seen = Observation(readings, databases, self._seen.stacks)
            latest = await self._diagnose.request()
            if await self._refresh_stacks(latest.findings):
                latest = await self._diagnose.request()
        except Exception as error:
            self._note(f"poolwatch failed with {type(error).__name__}")
            seen = Observation([Reading(time.monotonic(), failure=self._failure)], DatabaseReading((), Reading(0)))
            latest = Diagnosis(seen, diagnose(seen))
        self._latest, self._is_whole = latest, is_viewed
        self._viewer.clear()
        self._sampled.set()
        self._sampled.clear()

    async def _ensure_a_baseline(self) -> None:
        if not self._seen.readings or self._seen.readings[-1].failure:
            first = await self._read_application()
            self._seen = replace(self._seen, readings=[first])
            if first.application.is_watched:
                await asyncio.sleep(FIRST_WINDOW_SECONDS)

    async def _read_application(self) -> Reading:
        try:
            application = await asyncio.wait_for(self._application.request(), APPLICATION_TIMEOUT_SECONDS)
        except Exception as error:
            self._note("it did not answer" if isinstance(error, TimeoutError) else f"it raised {type(error).__name__}")
            return Reading(time.monotonic(), failure=self._failure)
        self._failure = ""
        return Reading(time.monotonic(), application)

    def _note(self, failure: str) -> None:
        if failure != self._failure:
            log.exception("the application could not be diagnosed")
        self._failure = failure

    async def _read_databases(self, is_viewed: bool) -> DatabaseReading:
        """Only for a viewer. A server that is slow to answer holds up the first answer only."""
        now, last = time.monotonic(), self._seen.databases
        if is_viewed and not self._databases and now - self._databases_at >= DATABASE_SECONDS:
            self._databases, self._databases_at = asyncio.create_task(self._read_in_detail()), now
        is_recent = now - last.pools.at < 2 * DATABASE_SECONDS
        if self._databases:
            await asyncio.wait([self._databases], timeout=_DATABASE_PATIENCE_SECONDS if is_recent else None)
            if self._databases.done():
                read, self._databases = self._databases, None
                return read.result()
        return last if is_recent else DatabaseReading((), last.pools)

    async def _read_in_detail(self) -> DatabaseReading:
        snapshots = await self._sources.targets.snapshots(detail=True)
        return DatabaseReading(snapshots, await self._read_application() if snapshots else Reading(time.monotonic()))

    async def _refresh_stacks(self, findings: Sequence[Finding]) -> bool:
        """They are read only while an executor is a cause. Returns whether they have changed."""
        stacks, now = self._seen.stacks, time.monotonic()
        if not any(finding.link == "executor" and finding.role == "cause" for finding in findings):
            stacks, self._stacks_at = (), -math.inf
        elif now - self._stacks_at >= STACKS_SECONDS:
            self._stacks_at = now
            with suppress(Exception):
                stacks = await asyncio.wait_for(self.stacks(), _STACKS_PATIENCE_SECONDS)
        before, self._seen = self._seen.stacks, replace(self._seen, stacks=stacks)
        return stacks is not before

    def _sample_stacks(self) -> list[StackGroup]:
        samples = [self._sources.application.stacks()]
        while len(samples) < STACK_SAMPLES:
            sleep(STACK_GAP_SECONDS)
            samples.append(self._sources.application.stacks())
        return group_stacks(samples)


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
