"""Every metric that poolwatch exports. Rules, dashboards and docs are checked against this."""

import time
from collections.abc import Iterable, Iterator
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


def application_families(application: ApplicationSnapshot) -> Iterator[Family]:
    now = time.monotonic()
    yield from OPERATIONS.families(application.operations, now)
    yield from EXECUTORS.families(application.executors, now)
    yield from EVENT_LOOPS.families(application.event_loops, now)
    yield from CONNECTION_POOLS.families(application.connection_pools, now)
    yield from PROCESSES.families(application.processes, now)


def database_families(databases: Iterable[DatabaseSnapshot]) -> Iterator[Family]:
    return DATABASES.families(databases, time.monotonic())
