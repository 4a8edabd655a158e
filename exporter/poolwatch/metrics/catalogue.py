"""Every metric that poolwatch exports. Rules, dashboards and docs are checked against this."""

import time
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from prometheus_client.metrics_core import Metric as Family

from poolwatch.metrics.application import APPLICATION
from poolwatch.metrics.connection_pools import CONNECTION_POOLS
from poolwatch.metrics.databases import DATABASES
from poolwatch.metrics.findings import FINDINGS
from poolwatch.metrics.guard import GUARD
from poolwatch.metrics.metric import Subject
from poolwatch.metrics.root_sessions import ROOT_SESSIONS
from poolwatch.model.database import DatabaseSnapshot

SUBJECTS: tuple[Subject[Any], ...] = (FINDINGS, *APPLICATION.values(), DATABASES, ROOT_SESSIONS, GUARD)

# A pooler tells no more of its pools than this, and the rest must not read as zero.
_POOLER_FIGURES = ("in_use", "idle", "max", "utilization_ratio", "waiters", "oldest_waiter_seconds")
_POOLERS = replace(CONNECTION_POOLS, metrics=[one for one in CONNECTION_POOLS.metrics if one.name in _POOLER_FIGURES])


def database_families(databases: Sequence[DatabaseSnapshot], beside: Iterable[Family] = ()) -> Iterator[Family]:
    """`beside` are the scrape's other families. A name may appear only once, so poolers' pools join those."""
    now = time.monotonic()
    pools = {one.name: one for one in _POOLERS.families((pool for db in databases for pool in db.pools), now)}
    for family in beside:
        if more := pools.pop(family.name, None):
            family = copy(family)  # Scrapes that come together share it.
            family.samples = [*family.samples, *more.samples]
        yield family
    yield from pools.values()
    for subject in (DATABASES, ROOT_SESSIONS):
        yield from subject.families(databases, now)
