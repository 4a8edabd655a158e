"""Every target of one process. Each is read on its own thread, so that none waits for another."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from poolwatch.databases.poller import Poller
from poolwatch.databases.target import Target
from poolwatch.model.database import DatabaseSnapshot
from poolwatch.runtime.single_flight import SingleFlight

DEFAULT_TIMEOUT_SECONDS = 4.5
_MAX_AGE_SECONDS = 1.0
# How long others wait for a target that is known to hang. Its attempt goes on, and ends the suspicion if it works.
_HUNG_GRACE_SECONDS = 0.25
_CLOSE_SECONDS = 1.0


class _Watched:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.reads = 0
        self.latest: tuple[DatabaseSnapshot, float] | None = None  # With when it was read.
        self.overdue_read: int | None = None  # The number of a read that someone gave up waiting for.
        self._timed_out = False
        self._poller = Poller(target)
        self.overdue = self._poller.overdue
        self.call = SingleFlight(f"poolwatch-db-{target.name}", self._collect, self._poller.close)

    @property
    def hangs(self) -> bool:
        return self._timed_out or self.overdue_read == self.reads

    def _collect(self, detail: bool) -> tuple[DatabaseSnapshot, float]:
        snapshot = self._poller.collect(detail)
        self._timed_out = snapshot.down is not None and snapshot.down.reason == "timeout"
        self.reads += 1
        self.latest = snapshot, time.monotonic()
        return self.latest


class Targets:
    """Nothing connects until it is first asked for. Any thread, and any event loop, may use this."""

    def __init__(self, targets: Iterable[Target] = ()) -> None:
        self._watched: dict[str, _Watched] = {}
        self.replace(targets)

    @property
    def names(self) -> list[str]:
        return list(self._watched)

    @property
    def labels(self) -> Mapping[str, Mapping[str, str]]:
        """Each target's own labels, by its name."""
        return {name: dict(watched.target.labels) for name, watched in self._watched.items()}

    def latest(self, name: str) -> tuple[DatabaseSnapshot, float] | None:
        """What whoever last asked was told, and when."""
        watched = self._watched.get(name)
        return watched.latest if watched else None

    def __contains__(self, name: str) -> bool:
        return name in self._watched

    def replace(self, targets: Iterable[Target]) -> None:
        """A target that has not changed keeps its connection."""
        old = {watched.target: watched for watched in self._watched.values()}
        self._watched = {one.name: old.pop(one) if one in old else _Watched(one) for one in targets}
        for watched in old.values():
            watched.call.close()

    def close(self) -> None:
        """Says goodbye to each server that answers, and leaves a hung one to its daemon thread."""
        closing, deadline = list(self._watched.values()), time.monotonic() + _CLOSE_SECONDS
        self.replace(())
        for watched in closing:
            watched.call.join(deadline - time.monotonic())

    async def snapshots(
        self,
        names: Iterable[str] | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        detail: bool = False,
        alongside: asyncio.Future[Any] | None = None,
    ) -> list[DatabaseSnapshot]:
        """Fresh snapshots within `timeout`. A target that has not answered by then is down.

        `alongside` is other work that the caller will wait for, after which the snapshots should still be fresh.
        """
        everyone = self._watched
        chosen = [everyone[name] for name in (everyone if names is None else names) if name in everyone]
        deadline = time.monotonic() + timeout
        # A quick target may grow stale while something slow is awaited. Time is kept to read it again.
        reserve = min(_MAX_AGE_SECONDS, timeout / 5)
        reads_before = {one: one.reads for one in chosen}
        answers = await _ask(chosen, detail, timeout - reserve if len(chosen) > 1 else timeout)
        for one in reads_before.keys() - answers.keys():
            one.overdue_read = reads_before[one]
        if alongside and not alongside.done():
            await asyncio.wait([alongside], timeout=deadline - reserve - time.monotonic())
        now = time.monotonic()
        stale = [one for one, (snapshot, at) in answers.items() if not snapshot.down and now - at > _MAX_AGE_SECONDS]
        answers |= await _ask(stale, detail, min(deadline - now, _MAX_AGE_SECONDS))
        return [answers[one][0] if one in answers else one.overdue() for one in chosen]


async def _ask(
    chosen: Sequence[_Watched], detail: bool, timeout: float
) -> dict[_Watched, tuple[DatabaseSnapshot, float]]:
    if not chosen or timeout <= 0:
        return {}
    deadline = time.monotonic() + timeout
    hung = {one for one in chosen if one.hangs}
    futures = {one: one.call.request(detail=detail) for one in chosen}
    try:
        awaited = [futures[one] for one in chosen if one not in hung] or futures.values()
        # Starting a fleet's threads has already used some of the time.
        await asyncio.wait(awaited, timeout=deadline - time.monotonic())
        if unanswered := [futures[one] for one in hung if not futures[one].done()]:
            await asyncio.wait(unanswered, timeout=min(_HUNG_GRACE_SECONDS, deadline - time.monotonic()))
        return {one: future.result() for one, future in futures.items() if future.done() and not future.cancelled()}
    finally:
        for future in futures.values():
            future.cancel()
