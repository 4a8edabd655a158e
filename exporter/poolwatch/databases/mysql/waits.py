"""Joins what each source says of waits into one list, in which every waiter appears once, with its age."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat
from math import inf

from poolwatch.databases.mysql.summary import KINDS, SessionSummary
from poolwatch.model.database import LockWait


def merge_waits(explained: Iterable[LockWait], summary: SessionSummary) -> list[LockWait]:
    """The sources are read one after another, so a session may show in two. Those in none get no table or blocker."""
    waits = []
    placed: set[int] = set()
    for wait in explained:
        if not placed.isdisjoint(wait.sessions):
            wait = replace(wait, sessions=tuple(session for session in wait.sessions if session not in placed))
        if wait.sessions:
            waits.append(wait)
            placed.update(wait.sessions)
    for kind in KINDS:
        if unexplained := summary.waiting_for(kind) - placed:
            waits.append(LockWait(kind, "", "", tuple(sorted(unexplained)), 0.0))
    return waits


class WaitClock:
    """The server gives only a statement's age. But a wait began after the last look that did not find it.

    That keeps an ALTER that ran for an hour, and now waits for its final lock, from counting as an hour's wait.
    """

    def __init__(self) -> None:
        self._looked_at = -inf
        self._began_after: dict[int, float] = {}

    def with_ages(
        self, waits: Sequence[LockWait], summary: SessionSummary, looked_at: float, now: float
    ) -> list[LockWait]:
        earlier, self._began_after = self._began_after, {}
        # With no earlier look to bound it, a session that was still idle at the summary would count its idle time.
        idle = [group.ids for group in summary.groups if group.idle] if self._looked_at == -inf else []
        aged = []
        for wait in waits:
            if wait.kind != "row":  # InnoDB times its own waits.
                bounds = list(map(earlier.get, wait.sessions, repeat(self._looked_at)))
                self._began_after.update(zip(wait.sessions, bounds, strict=True))
                busy = set(wait.sessions).difference(*idle) if idle else wait.sessions
                statement_age = max(map(summary.seconds_of.__getitem__, busy), default=0.0)
                wait = replace(wait, oldest_seconds=max(min(statement_age, now - min(bounds)), 0.0))
            aged.append(wait)
        self._looked_at = looked_at
        return aged
