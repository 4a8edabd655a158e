"""Stuck work, grouped by what it waits for and where: the evidence from which a stall's cause is named."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from poolwatch.diagnosis.findings import Subject
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.stacks import size
from poolwatch.diagnosis.waits import Explanation, explain
from poolwatch.diagnosis.words import code, listed, place, share
from poolwatch.model.threads import ThreadStack

_BRIEF_SECONDS = 1.0
_MAX_HOLDERS = 3
_HANGS = ("socket", "pool", "slot", "worker", "lock", "room", "event", "future", "file")


@dataclass(frozen=True)
class Crowd:
    """Those of a set of stacks that wait for the same thing at the same line."""

    stacks: Sequence[ThreadStack]
    of: int
    why: Explanation
    is_unmoved: bool

    @cached_property
    def size(self) -> int:
        return size(self.stacks)

    @property
    def site(self) -> str:
        return self.stacks[0].site

    @property
    def kind(self) -> str:
        return self.stacks[0].wait.kind

    @property
    def is_idle(self) -> bool:
        return self.kind == "idle"

    @property
    def is_hung(self) -> bool:
        """It stands still, or only tries again, in a wait that a healthy job does not stay in."""
        return (self.is_unmoved and self.kind in _HANGS) or self.kind == "busy"

    @property
    def where(self) -> str:
        pids = sorted({str(one.pid) for one in self.stacks})
        frames = self.stacks[0].frames
        line = self.site or (frames[-1] if frames else "")
        return f"{f', at {place(line)}' if line else ''} (process{'es' * (len(pids) > 1)} {listed(pids)})"

    def doing(self, many: bool) -> str:
        return f"{self.why.verb[many]} {self.why.object}".strip()

    def told(self, noun: str) -> str:
        """Such as "18 of 20 requests wait for `payments:443`, at `billing.py:41` (process 7)"."""
        return f"{share(self.size, self.of, noun)} {self.doing(self.size != 1)}{self.where}"

    @property
    def operations(self) -> list[str]:
        return [code(name) for name in sorted({one.operation for one in self.stacks if one.operation})]

    @property
    def because(self) -> Subject | None:
        return self.why.subject

    @property
    def key(self) -> str:
        """The same for all stuck work that one thing holds up."""
        return self.why.object if self.kind == "socket" else f"{self.kind} {self.site}"


class Crowds:
    def __init__(self, seen: Observation) -> None:
        self._seen = seen
        self.latest = seen.samples[-1].stacks if seen.samples else ()
        self._before = {one.key: one for one in seen.samples[-2].stacks} if len(seen.samples) > 1 else {}
        self.by_key = {one.key: one for one in self.latest}
        self._by_executor = _index(self.latest, lambda one: one.pool)
        self._by_operation = _index(self.latest, lambda one: one.operation)

    def of(self, stacks: Iterable[ThreadStack]) -> list[Crowd]:
        """The largest first."""
        groups: dict[tuple[str, Explanation], list[ThreadStack]] = defaultdict(list)
        for one in stacks:
            if one.frames:
                groups[one.site, explain(self._seen, one)].append(one)
        total = sum(map(size, groups.values()))
        crowds = (
            Crowd(each, total, why, 2 * sum(map(self._is_unmoved, each)) > len(each))
            for (_, why), each in groups.items()
        )
        return sorted(crowds, key=lambda crowd: (-crowd.size, not crowd.site))

    def workers(self, executor: str) -> list[Crowd]:
        return self.of(self._by_executor.get(executor, ()))

    def runs(self, operation: str) -> list[Crowd]:
        """Leaves out those that had only just begun."""
        at = self._seen.samples[-1].at if self._seen.samples else 0.0
        stacks = self._by_operation.get(operation, ())
        return self.of(one for one in stacks if one.since and at - one.since >= _BRIEF_SECONDS)

    def blocking(self, loop: str) -> list[Crowd]:
        """Over every sample that is kept, since each block may be short."""
        stacks = (one for sample in self._seen.samples for one in sample.stacks if one.loop == loop and one.is_thread)
        return self.of(one for one in stacks if one.wait.kind != "idle" and (one.site or one.wait.kind != "unknown"))

    def unmoved(self) -> list[Crowd]:
        """For harm whose owner is unknown: the application's threads that stand still, other than by choice."""
        stacks = (one for one in self.latest if one.site and one.wait.kind != "idle" and self._is_unmoved(one))
        return sorted(self.of(stacks), key=lambda crowd: crowd.kind in ("sleep", "event", "future", "unknown"))

    def holders(self, crowd: Crowd | None) -> str:
        """A lock does not say who has it. But its holder stands still too, somewhere else in the same process."""
        if not (crowd and crowd.kind == "lock" and crowd.is_unmoved and crowd.stacks[0].is_thread):
            return ""
        pids = {one.pid for one in crowd.stacks}
        near = (one for one in self.unmoved() if one.stacks[0].pid in pids and one.key != crowd.key)
        others = [one for one in near if one.kind not in ("event", "future", "unknown")][:_MAX_HOLDERS]
        if not others:
            return ""
        if others[0].kind == "lock":
            where = listed([place(one.site) for one in others if one.kind == "lock"])
            return f"Other threads wait for a lock at {where}, and none has moved, so they may be deadlocked."
        return f"Its holder may be a thread that {others[0].doing(many=False)}{others[0].where}."

    def _is_unmoved(self, now: ThreadStack) -> bool:
        before = self._before.get(now.key)
        if before is None or (before.frames, before.since) != (now.frames, now.since):
            return False
        if now.wait.silent_seconds is not None:  # A driver may wake often, only to check for signals.
            return now.wait.silent_seconds >= self._seen.samples[-1].at - self._seen.samples[-2].at - _BRIEF_SECONDS / 2
        return now.wait.kind in ("child", "computation", "pool") or before.wakeups == now.wakeups


def _index(stacks: Iterable[ThreadStack], key: Callable[[ThreadStack], str]) -> dict[str, list[ThreadStack]]:
    found = defaultdict(list)
    for one in stacks:
        found[key(one)].append(one)
    return found


def story(crowds: Sequence[Crowd], noun: str) -> str:
    """The largest crowd, and any other that is a good part of the whole."""
    told = [one.told(noun) for index, one in enumerate(crowds[:3]) if not index or 5 * one.size >= one.of]
    return f"{'; '.join(told)}." if told else ""


def blamed(crowds: Sequence[Crowd]) -> Crowd | None:
    """The one to act on. Those that wait for a lock or a result only follow whoever holds it up."""
    leaders = [
        one for one in crowds if one.kind not in ("lock", "future", "event", "room", "idle") and 5 * one.size >= one.of
    ]
    return next(iter(leaders or crowds), None)
