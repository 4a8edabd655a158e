"""Which findings make an incident, and when it is logged and stored."""

import asyncio
import logging
import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial

from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.words import code, place, span
from poolwatch.model.incidents import Json, State, Summary
from poolwatch.monitor.archive import Archive
from poolwatch.monitor.figures import History, point_of, waited
from poolwatch.monitor.jobs import JobQueue
from poolwatch.monitor.monitor import Diagnosis, Monitor
from poolwatch.monitor.recording import Recording
from poolwatch.monitor.starts import FLAP_SECONDS, identity
from poolwatch.runtime.threads import new_lock

log = logging.getLogger(__name__)

# A cause that comes later than this has an incident of its own, or one chronic finding would swallow every outage.
JOIN_SECONDS = 120.0
MAX_OPEN = 4
_AFTERMATH_SECONDS = 15.0
_SAVE_SECONDS = (2.5, 60.0)  # Between saves: a tenth of the incident's age, within these.
_CLOSE_SECONDS = 1.0


@dataclass(eq=False)
class _Open:
    recording: Recording
    opened_at: float
    last_seen: dict[tuple[str, ...], float] = field(default_factory=dict)  # Of each thing in trouble.
    logged: set[tuple[str, str]] = field(default_factory=set)
    saved_at: float = -math.inf
    saved_as: State | None = None

    def is_due(self, now: float) -> bool:
        least, most = _SAVE_SECONDS
        return now - self.saved_at >= min(max((now - self.opened_at) / 10, least), most)

    def is_easing(self, standing: Container[tuple[str, ...]], now: float) -> bool:
        """Part of it has just ended, and what shows up now is most likely the aftermath."""
        return any(key not in standing and now - at <= _AFTERMATH_SECONDS for key, at in self.last_seen.items())


def _troubled(finding: Finding) -> tuple[str, ...]:
    """A pool's findings are stages of one story. A database's may have nothing to do with each other."""
    return identity(finding) if finding.link == "database" else (finding.link, finding.subject)


def _own_first(latest: Diagnosis, own: Sequence[Finding]) -> Diagnosis:
    findings, starts = zip(*sorted(latest.standing, key=lambda pair: pair[0] not in own), strict=True)
    return Diagnosis(latest.seen, findings, starts)


class Recorder:
    def __init__(self, archive: Archive, service: str, describe: Callable[[Diagnosis], Json]) -> None:
        self._archive = archive
        self._service = service
        self._describe = describe
        self._history = History()
        self._open: list[_Open] = []
        self._lock = new_lock()
        self._lines = JobQueue("poolwatch-incident-log")  # A log's handler may be as stuck as its application.

    async def follow(self, monitor: Monitor) -> None:
        is_failing = False
        while True:
            latest = await monitor.next()
            try:
                if self._open or any(one.is_trouble for one in latest.findings):
                    await asyncio.to_thread(self.record, latest)
                else:
                    self._history.add(latest.seen)
            except Exception:
                if not is_failing:
                    log.exception("an incident could not be recorded")
                is_failing = True
            else:
                is_failing = False

    def record(self, latest: Diagnosis) -> None:
        with self._lock:
            self._history.add(latest.seen)
            now = latest.seen.at
            for one in list(self._open):
                if latest.seen.readings[-1].failure:  # Nothing shows that an application that cannot be read is well.
                    one.last_seen = dict.fromkeys(one.last_seen, now)
                one.last_seen = {key: at for key, at in one.last_seen.items() if now - at <= FLAP_SECONDS}
                if not one.last_seen:
                    self._end(one, "closed")
            for one, own in self._share_out(latest).items():
                self._update(one, own, latest)

    def close(self) -> None:
        with self._lock:
            for one in list(self._open):
                self._end(one, "interrupted")
        self._archive.flush(_CLOSE_SECONDS)
        self._lines.join(_CLOSE_SECONDS)

    def _share_out(self, latest: Diagnosis) -> dict[_Open, list[Finding]]:
        now, troubles = latest.seen.at, [one for one in latest.findings if one.is_trouble]
        standing = set(map(_troubled, troubles))
        shares: dict[_Open, list[Finding]] = {one: [] for one in self._open}
        for finding in troubles:
            newest_first = self._open[::-1]
            owners = (
                *(one for one in newest_first if _troubled(finding) in one.last_seen),
                *(one for one in newest_first if finding.role == "effect" and shares[one]),  # Causes came first.
                *(one for one in newest_first if now - one.opened_at <= JOIN_SECONDS),
                *(one for one in newest_first if finding.severity != "critical" and one.is_easing(standing, now)),
                *(newest_first if len(self._open) >= MAX_OPEN else ()),
            )
            if not owners:
                owners = (_Open(Recording(latest.at - waited(latest.seen, finding), self._service), now),)
            owner = owners[0]
            owner.last_seen[_troubled(finding)] = now
            shares.setdefault(owner, []).append(finding)
            self._open = list(shares)
        return shares

    def _update(self, one: _Open, own: Sequence[Finding], latest: Diagnosis) -> None:
        recording, now = one.recording, latest.seen.at
        recording.note(latest.at, own, latest.findings)
        state: State = "open" if own else "quiet"
        if not (state != one.saved_as or one.is_due(now) or (own and recording.is_news(own[0]))):
            return
        point = point_of(latest.seen)
        recording.plot(own, self._history.points, point)
        if own:
            recording.keep_if_worst(own[0], point, lambda: self._describe(_own_first(latest, own)))
        self._archive.put(incident := recording.incident(state))
        # A restart may come before it closes, and the log must have the cause by then.
        if (cause := (incident.summary.link, incident.summary.subject)) not in one.logged:
            self._say("has a deeper cause" if one.logged else "opened", incident.summary)
            one.logged.add(cause)
        one.saved_at, one.saved_as = now, state

    def _end(self, one: _Open, state: State) -> None:
        self._open.remove(one)
        self._archive.put(incident := one.recording.incident(state))
        self._say(f"{state} after {span(incident.summary.end - incident.summary.start)}", incident.summary)

    def _say(self, event: str, summary: Summary) -> None:
        """Only what /metrics may carry, since a finding's words can hold statements, keys and addresses."""
        subject = f" in {summary.link.replace('_', ' ')} {code(summary.subject)}" if summary.subject else ""
        site = f", at {place(summary.site)}" if summary.site else ""
        line = f"poolwatch incident {summary.id} {event}: {summary.severity} {summary.kind}{subject}{site}"
        self._lines.put(line, partial(log.warning, "%s", line))  # A lower level is dropped by default.
