"""An incident, as it is served and stored. Files outlive releases, so a field may be added but never changed."""

from typing import Any, Literal

from msgspec import Struct

VERSION = 1

Json = dict[str, Any]
# A quiet one has no finding now, but may yet flap. An interrupted one was still going when poolwatch stopped.
State = Literal["open", "quiet", "closed", "interrupted"]


class Summary(Struct, frozen=True):
    """Times are Unix times."""

    id: str
    host: str
    service: str
    state: State
    start: float
    end: float  # When its trouble was last seen.
    severity: str  # The worst that it reached.
    # Of the finding that was nearest to the cause.
    kind: str
    link: str
    subject: str
    site: str
    headline: str


class Change(Struct, frozen=True):
    at: float
    verdict: str
    findings: list[Json]


class Series(Struct, frozen=True):
    link: str
    name: str
    figure: str  # As /api/status names it.
    points: list[tuple[float, float | None]]


class Incident(Struct, frozen=True):
    version: int
    summary: Summary
    changes: list[Change]
    changes_omitted: int
    evidence: list[Json]  # /api/status at the worst of each cause, the nearest to the root first.
    series: list[Series]
