"""Every metric that poolwatch exports. Rules, dashboards and docs are checked against this."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client.metrics_core import Metric as Family

from poolwatch.metrics.application import APPLICATION
from poolwatch.metrics.databases import DATABASES
from poolwatch.metrics.guard import GUARD
from poolwatch.metrics.metric import Subject
from poolwatch.model.database import DatabaseSnapshot

SUBJECTS: tuple[Subject[Any], ...] = (*APPLICATION.values(), DATABASES, GUARD)


def database_families(databases: Iterable[DatabaseSnapshot]) -> Iterator[Family]:
    return DATABASES.families(databases, time.monotonic())
