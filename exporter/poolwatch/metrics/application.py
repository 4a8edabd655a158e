"""The metrics of an application, apart from the databases', which a watched program need not load."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.metrics_core import Metric as Family

from poolwatch.metrics.connection_pools import CONNECTION_POOLS
from poolwatch.metrics.executors import EVENT_LOOPS, EXECUTORS
from poolwatch.metrics.metric import Subject
from poolwatch.metrics.operations import OPERATIONS
from poolwatch.metrics.processes import PROCESSES
from poolwatch.metrics.queues import BROKER_QUEUES, LISTENERS
from poolwatch.model.application import ApplicationSnapshot

# By the part of the snapshot that each reads.
APPLICATION: Mapping[str, Subject[Any]] = {
    "operations": OPERATIONS,
    "executors": EXECUTORS,
    "event_loops": EVENT_LOOPS,
    "connection_pools": CONNECTION_POOLS,
    "listeners": LISTENERS,
    "broker_queues": BROKER_QUEUES,
    "processes": PROCESSES,
}


def application_families(application: ApplicationSnapshot) -> Iterator[Family]:
    now = time.monotonic()
    for part, subject in APPLICATION.items():
        yield from subject.families(getattr(application, part), now)


def described() -> list[Family]:
    """Every family, empty. From these a registry knows which collector has a name."""
    return [subject.family(metric) for subject in APPLICATION.values() for metric in subject.metrics]
