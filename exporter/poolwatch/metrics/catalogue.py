"""Every metric that poolwatch exports. Rules, dashboards and docs are checked against this."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client.metrics_core import Metric as Family

from poolwatch.metrics.application import APPLICATION
from poolwatch.metrics.databases import DATABASES
from poolwatch.metrics.findings import FINDINGS
from poolwatch.metrics.guard import GUARD
from poolwatch.metrics.metric import Subject
from poolwatch.metrics.root_sessions import ROOT_SESSIONS
from poolwatch.model.database import DatabaseSnapshot

SUBJECTS: tuple[Subject[Any], ...] = (FINDINGS, *APPLICATION.values(), DATABASES, ROOT_SESSIONS, GUARD)


def database_families(databases: Sequence[DatabaseSnapshot]) -> Iterator[Family]:
    for subject in (DATABASES, ROOT_SESSIONS):
        yield from subject.families(databases, time.monotonic())
