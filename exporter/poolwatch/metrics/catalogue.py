"""Every metric that poolwatch exports. Rules, dashboards and docs are checked against this."""

import time
from collections.abc import Iterable
from typing import Any

from prometheus_client.metrics_core import Metric as Family

from poolwatch.metrics.connection_pools import CONNECTION_POOLS
from poolwatch.metrics.databases import DATABASES
from poolwatch.metrics.executors import EVENT_LOOPS, EXECUTORS
from poolwatch.metrics.guard import GUARD
from poolwatch.metrics.metric import Subject
from poolwatch.metrics.operations import OPERATIONS
from poolwatch.metrics.processes import PROCESSES
from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.database import DatabaseSnapshot

SUBJECTS: tuple[Subject[Any], ...] = (OPERATIONS, EXECUTORS, EVENT_LOOPS, CONNECTION_POOLS, DATABASES, GUARD, PROCESSES)


def application_families(application: ApplicationSnapshot, now: float | None = None) -> list[Family]:
    now = time.monotonic() if now is None else now
    return [
        *OPERATIONS.families(application.operations, now),
        *EXECUTORS.families(application.executors, now),
        *EVENT_LOOPS.families(application.event_loops, now),
        *CONNECTION_POOLS.families(application.connection_pools, now),
        *PROCESSES.families(application.processes, now),
    ]


def database_families(databases: Iterable[DatabaseSnapshot], now: float | None = None) -> list[Family]:
    return DATABASES.families(databases, time.monotonic() if now is None else now)
