"""When the monitor asks stuck work what it waits for. A program in which nothing is slow is never asked."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import Observation, StackSample
from poolwatch.diagnosis.stacks import StackGroup, group_stacks, size
from poolwatch.monitor.sources import Application
from poolwatch.runtime.single_flight import SingleFlight

TROUBLE_SECONDS = 3.0
SUSPICION_SECONDS = 10.0
GAP_SECONDS = 0.5  # Between samples that are compared, to see what has not moved.
DUMP_SAMPLES = 3
_SLOW_SECONDS = 5.0
_PER_SECOND = 600  # Even to list threads and tasks costs the program, so many are read less often.
_MAX_SECONDS = 15.0
_KEPT_SAMPLES = 4
_KEPT_SECONDS = 25.0
_PATIENCE_SECONDS = 5.0


class StackSampler:
    def __init__(self, application: Application) -> None:
        self._flight = SingleFlight("poolwatch-stacks", lambda _: _sample(application))
        self.samples: list[StackSample] = []

    def close(self) -> None:
        self._flight.close()

    async def dump(self) -> list[StackGroup]:
        return group_stacks([sample.stacks for sample in await self._take(DUMP_SAMPLES)])

    async def refresh(self, seen: Observation, findings: Sequence[Finding]) -> bool:
        """Returns whether the samples have changed."""
        now, before = time.monotonic(), self.samples
        self.samples = [sample for sample in before if now - sample.at < _KEPT_SECONDS]
        is_troubled = (
            any(one.severity in ("critical", "warning") for one in findings)
            and seen.readings[-1].application.is_watched
        )
        is_unseen = seen.is_under_run and any(one.kind == "nothing-watched" for one in findings)
        crowd = size(before[-1].stacks) if before else 0
        interval = max(TROUBLE_SECONDS if is_troubled else SUSPICION_SECONDS, min(crowd / _PER_SECOND, _MAX_SECONDS))
        if (is_troubled or is_unseen or _is_suspect(seen)) and not (
            self.samples and now - self.samples[-1].at < interval
        ):
            is_comparable = self.samples and now - self.samples[-1].at < 2 * SUSPICION_SECONDS
            with suppress(Exception):  # The findings then say what they would need.
                fresh = await asyncio.wait_for(self._take(1 if is_comparable else 2), _PATIENCE_SECONDS)
                self.samples = [*self.samples, *fresh][-_KEPT_SAMPLES:]
        return [one.at for one in self.samples] != [one.at for one in before]

    async def _take(self, count: int) -> list[StackSample]:
        samples = [await self._flight.request()]
        while len(samples) < count:
            await asyncio.sleep(GAP_SECONDS)
            samples.append(await self._flight.request())
        return samples


def _sample(application: Application) -> StackSample:
    stacks = application.stacks()
    if silent := {stack.pid for stack in stacks if not stack.ident}:
        from poolwatch.prefork.frozen import frozen_stack  # Only where there are workers, which is on Unix.

        frozen = {pid: frozen_stack(pid) for pid in silent}
        stacks = [frozen.get(stack.pid) or stack for stack in stacks]
    return StackSample(time.monotonic(), stacks)


def _is_suspect(seen: Observation) -> bool:
    """Whether there is anything that only its stacks could show to be hung, or harmless."""
    return (
        any(one.age(one.now.oldest_at) > _SLOW_SECONDS for one in seen.operations)
        or any(
            one.now.utilization == 1 and one.age(one.now.oldest_running_at) > _SLOW_SECONDS for one in seen.executors
        )
        or any(db.slow_queries_running for db in seen.databases.snapshots if seen.readings[-1].application.is_watched)
        or bool(seen.process and seen.process.age(seen.process.now.read_at) > _SLOW_SECONDS)
    )
