"""The one sampler: it keeps the history, and diagnoses each new observation."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from poolwatch.diagnosis.trends import RECENT_SECONDS, WINDOW_SECONDS
from poolwatch.monitor.databases import REMEDY_SECONDS, DatabaseSampler, is_lock
from poolwatch.monitor.sources import Sources
from poolwatch.monitor.stacks import StackSampler
from poolwatch.monitor.starts import Starts
from poolwatch.runtime.single_flight import SingleFlight

log = logging.getLogger(__name__)

REFRESH_SECONDS = 1.5  # A little under the page's own period, so that a lone viewer gets news each time.
CALM_SECONDS = 5.0  # Between samples while nobody looks and nothing is wrong.
FIRST_WINDOW_SECONDS = 1.0  # The first sample waits this long for a second reading, so that even it has rates.
APPLICATION_TIMEOUT_SECONDS = 3.0
_VIEWER_SECONDS = 5.0  # Whoever has not asked for this long has left.
_SPARSE_SECONDS = 10.0  # Between the readings that are kept beyond the recent ones.


@dataclass(frozen=True)
class Diagnosis:
    seen: Observation
    findings: Sequence[Finding]
    starts: Sequence[float]  # Of each finding, as a Unix time.

    @property
    def at(self) -> float:
        """As a Unix time."""
        return round(self.seen.at + self.seen.readings[-1].clock_offset, 3)

    @property
    def standing(self) -> list[tuple[Finding, float]]:
        return list(zip(self.findings, self.starts, strict=True))


class Monitor:
    """Lives on one event loop, from `run` until that is cancelled."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._application = SingleFlight("poolwatch-sample", lambda _: sources.application.snapshot())
        self._databases = DatabaseSampler(sources.targets, self._read_application)
        self.stacks = StackSampler(sources.application)
        self._readings: list[Reading] = []
        self._starts = Starts()
        self._failure = ""
        self._latest: Diagnosis | None = None
        self._fresh_for_viewers_until = self._asked_at = -math.inf
        self._viewer, self._sampled = asyncio.Event(), asyncio.Event()

    def standing(self) -> list[tuple[Finding, float]]:
        """For a scrape, which neither waits for a sample nor counts as a viewer."""
        return self._latest.standing if self._latest else []

    async def diagnosis(self) -> Diagnosis:
        """For a viewer: of every target, and no older than the refresh period."""
        self._asked_at = asked_at = time.monotonic()
        while not self._latest or asked_at > self._fresh_for_viewers_until:
            self._viewer.set()
            await self._sampled.wait()
        return self._latest

    async def next(self) -> Diagnosis:
        await self._sampled.wait()
        assert self._latest
        return self._latest

    async def run(self) -> None:
        try:
            while True:
                is_viewed = time.monotonic() - self._asked_at < _VIEWER_SECONDS or self._viewer.is_set()
                seen, findings = await self._sample(is_viewed)
                self._latest = Diagnosis(seen, findings, self._starts.update(findings, seen.readings[-1]))
                if is_viewed:
                    self._fresh_for_viewers_until = max(self._latest.seen.at + REFRESH_SECONDS, time.monotonic())
                self._viewer.clear()
                self._sampled.set()
                self._sampled.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_pause(self._latest, is_viewed)):
                        await self._viewer.wait()
        finally:
            self._application.close()
            self.stacks.close()

    async def _sample(self, is_viewed: bool) -> tuple[Observation, list[Finding]]:
        """What a first diagnosis finds decides what more is read, for a second."""
        try:
            await self._ensure_a_baseline()
            self._readings = worth_keeping([*self._readings, await self._read_application()])
            seen, findings = await self._diagnose()
            news = await asyncio.gather(
                self._databases.refresh(findings, is_viewed=is_viewed),
                self.stacks.refresh(seen, findings),
            )
            if any(news):
                was_locked = any(map(is_lock, findings))
                seen, findings = await self._diagnose()
                if was_locked and not any(map(is_lock, findings)) and self.stacks.samples:
                    self.stacks.samples = []  # They still wait for the database, and would now blame its queries.
                    return await self._diagnose()
            return seen, findings
        except Exception as error:
            self._note(f"poolwatch failed with {type(error).__name__}")
            failed = Reading(time.monotonic(), failure=self._failure)
            seen = Observation([failed], DatabaseReading((), failed, failed.at))
            return seen, diagnose(seen)

    async def _diagnose(self) -> tuple[Observation, list[Finding]]:
        databases = self._databases.current(self._readings[-1])
        seen = Observation(self._readings, databases, self.stacks.samples, self._sources.is_under_run)
        return seen, await asyncio.to_thread(diagnose, seen, self._latest.findings if self._latest else ())

    async def _ensure_a_baseline(self) -> None:
        if not self._readings or self._readings[-1].failure:
            self._readings = [first := await self._read_application()]
            if first.application.is_watched:
                await asyncio.sleep(FIRST_WINDOW_SECONDS)

    async def _read_application(self) -> Reading:
        try:
            # Not wait_for, which on Python 3.11 can swallow the cancellation that ends `run`.
            async with asyncio.timeout(APPLICATION_TIMEOUT_SECONDS):
                application = await self._application.request()
        except Exception as error:
            self._note("it did not answer" if isinstance(error, TimeoutError) else f"it raised {type(error).__name__}")
            return Reading(time.monotonic(), failure=self._failure)
        return Reading(time.monotonic(), application)

    def _note(self, failure: str) -> None:
        if failure != self._failure:
            log.exception("the application could not be diagnosed")
        self._failure = failure


def _pause(diagnosis: Diagnosis, is_viewed: bool) -> float:
    if is_viewed and any(map(is_lock, diagnosis.findings)):
        return min(REMEDY_SECONDS, REFRESH_SECONDS)
    is_queueing = any(one.now.queued for one in diagnosis.seen.executors)
    return REFRESH_SECONDS if is_queueing or any(one.is_trouble for one in diagnosis.findings) else CALM_SECONDS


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
