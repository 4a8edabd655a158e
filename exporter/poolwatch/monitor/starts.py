"""When each finding began."""

from collections.abc import Sequence
from typing import NamedTuple

from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import Reading

FLAP_SECONDS = 60.0  # What comes back within this time never ended.


class _Span(NamedTuple):
    start: float  # A Unix time.
    last_seen: float  # time.monotonic(), which no change of the clock disturbs.


def identity(finding: Finding) -> tuple[str, str, str]:
    """Its role, severity, line and words may all change while it stands."""
    return finding.kind, finding.link, finding.subject


class Starts:
    def __init__(self) -> None:
        self._spans: dict[tuple[str, str, str], _Span] = {}

    def update(self, findings: Sequence[Finding], now: Reading) -> list[float]:
        """The start of each of these, as a Unix time."""
        spans = {key: span for key, span in self._spans.items() if now.at - span.last_seen <= FLAP_SECONDS}
        keys = list(map(identity, findings))
        for key in keys:
            spans[key] = _Span(spans[key].start if key in spans else round(now.at + now.clock_offset, 3), now.at)
        self._spans = spans
        return [spans[key].start for key in keys]
