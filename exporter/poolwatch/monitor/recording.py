"""One incident, while it lasts. Each part has a bound, which together come to about 1 MB."""

import secrets
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from poolwatch.diagnosis.findings import Finding, Subject, depth, verdict
from poolwatch.model.incidents import VERSION, Change, Incident, Json, Series, State, Summary
from poolwatch.monitor.figures import Point, waiting
from poolwatch.monitor.starts import identity
from poolwatch.monitor.trimming import text, trimmed

MAX_CHANGES = 60
MAX_CAUSES = 4
MAX_PLOTTED = 16  # Pools, databases and so on.
MAX_POINTS = 120
_CHANGE_BYTES = 4_000
_EVIDENCE_BYTES = 160_000
_LINGERING = ("operation-slow", "pool-was-short")  # Symptoms that the last minute's figures keep up for a while.
_CHANGE_FIELDS = ("kind", "role", "severity", "link", "subject", "site", "headline")


class _Evidence(NamedTuple):
    cause: Finding
    waiting: float
    status: Json


def _telling(cause: Finding) -> tuple[bool, bool]:
    """A finding lingers after a stall has ended, and by then it has lost its line."""
    return bool(cause.site), cause.severity == "critical"


class Recording:
    def __init__(self, start: float, service: str) -> None:
        self.id = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(start))}-{secrets.token_hex(2)}"
        self._service = service
        self._start = self._end = start
        self._severity = "warning"
        self._changes: list[Change] = []
        self._changes_omitted = 0
        self._last_change: object = None
        self._evidence: dict[tuple[str, str, str], _Evidence] = {}
        self._symptoms: set[tuple[str, str, str]] = set()  # Those of its causes that turned out to be none.
        self._series: dict[Subject, dict[str, Series]] = {}

    def note(self, at: float, own: Sequence[Finding], everything: Sequence[Finding]) -> None:
        """Figures in a finding's words change all the time, and make no change of it."""
        if any(not (one.began_with and one.kind in _LINGERING and one.role == "cause") for one in own):
            self._end = at
        self._symptoms.update(identity(one) for one in own if one.role == "effect" and identity(one) in self._evidence)
        if any(one.severity == "critical" for one in own):
            self._severity = "critical"
        state = verdict(everything), sorted((*identity(one), one.role, one.severity, one.site) for one in own)
        if state == self._last_change:
            return
        self._last_change = state
        findings = [{name: getattr(one, name) for name in _CHANGE_FIELDS} for one in own]
        self._changes.append(Change(at, state[0], trimmed({"findings": findings}, _CHANGE_BYTES)["findings"]))
        if len(self._changes) > MAX_CHANGES:
            del self._changes[MAX_CHANGES // 2]  # How it began and how it ended say the most.
            self._changes_omitted += 1

    def is_news(self, cause: Finding) -> bool:
        if kept := self._evidence.get(identity(cause)):
            return _telling(cause) > _telling(kept.cause)
        return len(self._evidence) < MAX_CAUSES or self._distance(cause) < self._distance(self._by_distance()[-1].cause)

    def keep_if_worst(self, cause: Finding, now: Point, status: Callable[[], Json]) -> None:
        kept, held_up = self._evidence.get(identity(cause)), waiting(now[1])
        if self.is_news(cause) or (kept and _telling(cause) == _telling(kept.cause) and held_up >= kept.waiting):
            self._evidence[identity(cause)] = _Evidence(cause, held_up, trimmed(status(), _EVIDENCE_BYTES))
            self._evidence = {identity(one.cause): one for one in self._by_distance()[:MAX_CAUSES]}

    def plot(self, own: Sequence[Finding], before: Iterable[Point], now: Point) -> None:
        """What is in trouble, and in half of the room whatever else is at work."""
        at, figures = now
        busy = [subject for subject, each in figures.items() if any(each.values())]
        wanted = [((one.link, one.subject), MAX_PLOTTED) for one in own] + [(one, MAX_PLOTTED // 2) for one in busy]
        for subject, room in wanted:
            if subject in figures and subject not in self._series and len(self._series) < room:
                self._series[subject] = {
                    name: Series(subject[0], text(subject[1]), name, []) for name in figures[subject]
                }
                for point in before:
                    if point[0] < at:
                        self._add_point(subject, point)
        for subject in self._series:
            self._add_point(subject, now)

    def _add_point(self, subject: Subject, point: Point) -> None:
        at, figures = point
        for name, series in self._series[subject].items():
            value = figures.get(subject, {}).get(name)
            series.points.append((round(at, 1), value and round(value, 3)))
            if len(series.points) > MAX_POINTS:
                del series.points[MAX_POINTS // 2 : -1 : 2]

    def incident(self, state: State) -> Incident:
        evidence = self._by_distance()
        cause = evidence[0].cause
        summary = Summary(
            self.id,
            text(socket.gethostname()),
            text(self._service),
            state,
            self._start,
            self._end,
            self._severity,
            cause.kind,
            cause.link,
            text(cause.subject),
            text(cause.site, 1000),
            text(cause.headline, 1000),
        )
        series = [one for each in self._series.values() for one in each.values()]
        return Incident(
            VERSION, summary, self._changes, self._changes_omitted, [one.status for one in evidence], series
        )

    def _by_distance(self) -> list[_Evidence]:
        return sorted(self._evidence.values(), key=lambda one: self._distance(one.cause))

    def _distance(self, cause: Finding) -> tuple[bool, int, bool]:
        """From the root. What first looks like a slow route may turn out to be a lock, and then end as a slow route."""
        return identity(cause) in self._symptoms, depth(cause), not cause.site
