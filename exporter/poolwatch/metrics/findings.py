"""The diagnosis as series, for alerts to quote. A finding's text stays out: it may hold statements and keys."""

from collections.abc import Sequence

from prometheus_client.metrics_core import Metric as Family

from poolwatch.diagnosis.findings import Finding
from poolwatch.metrics.metric import Metric, Reading, Subject
from poolwatch.model.labels import OTHER
from poolwatch.model.sites import site_label

Standing = Sequence[tuple[Finding, float]]  # The most causal first, each with its start.

MAX_FINDINGS = 50


def _starts(standing: Standing) -> Reading:
    starts: dict[tuple[str, ...], float] = {}
    for position, (one, start) in enumerate(standing):
        where = (one.subject, site_label(one.site)) if position < MAX_FINDINGS else (OTHER, "")
        labels = (one.kind, one.role, one.severity, *where)
        starts[labels] = min(start, starts.get(labels, start))
    return starts


FINDINGS: Subject[Standing] = Subject(
    title="Findings",
    prefix="poolwatch_",
    label=None,
    label_value=lambda standing: "",
    is_live=lambda standing: True,
    metrics=(
        Metric(
            "finding",
            "gauge",
            f"When a finding that stands began, as a Unix time. Beyond {MAX_FINDINGS}, the subject is {OTHER}.",
            _starts,
            ("kind", "role", "severity", "subject", "site"),
        ),
    ),
)


def finding_families(standing: Standing) -> list[Family]:
    return list(FINDINGS.families([standing], now=0))
