"""One registry of trackers for each prometheus-client registry, and what that one shows of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.threads import ThreadStack
from poolwatch.runtime.faults import tell_once
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.registry import Registry, process_registry
from poolwatch.tracking.stacks import read_stacks
from poolwatch.tracking.usage import read_process

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry
    from prometheus_client.metrics_core import Metric as Family

_ADVICE = "Call poolwatch.merge_workers() as the application loads, or start it with `poolwatch run`."


def trackers_for(registry: "CollectorRegistry | None" = None) -> Registry:
    """The first call for a registry registers with it. None is prometheus-client's default registry."""
    if registry is None:
        if PROCESS.default_registry is None:
            from prometheus_client import REGISTRY

            PROCESS.default_registry = trackers_for(REGISTRY)
            if "PROMETHEUS_MULTIPROC_DIR" in os.environ and not PROCESS.publisher:
                _warn("prometheus-client's multiprocess mode leaves out poolwatch's series.")
        return PROCESS.default_registry
    if registry not in PROCESS.registries:
        trackers = Registry(parent=process_registry())
        if PROCESS.registries.setdefault(registry, trackers) is trackers:
            registry.register(Application(trackers))
    return PROCESS.registries[registry]


@dataclass(frozen=True, eq=False)
class Application:
    """This process's pools, or all of its server's once `merge_workers` is called. It is also their collector."""

    trackers: Registry

    def snapshot(self) -> ApplicationSnapshot:
        if PROCESS.store and PROCESS.publisher:
            PROCESS.publisher.publish()
            try:
                return PROCESS.store.snapshot()
            except OSError as error:
                tell_once("cannot read the other workers' figures, so this process shows only its own", error)
        process = replace(read_process(), unshared=bool(PROCESS.store) or _is_one_of_several())
        return replace(self.trackers.snapshot(), processes=(process,))

    def stacks(self) -> Sequence[ThreadStack]:
        return PROCESS.store.stacks() if PROCESS.store else read_stacks(self.trackers)

    def describe(self) -> "Iterable[Family]":
        from poolwatch.metrics.application import described

        return described()

    def collect(self) -> "Iterable[Family]":
        from poolwatch.metrics.application import application_families

        application = self.snapshot()
        is_unshared = any(process.unshared for process in application.processes)
        for family in application_families(application):
            if is_unshared:
                # Each scrape reaches another worker. Under one set of labels, their counters would jump up and down.
                pid = {"pid": str(os.getpid())}
                family.samples = [one._replace(labels=one.labels | pid) for one in family.samples]
            yield family


def _is_one_of_several() -> bool:
    from poolwatch.prefork.process_group import is_one_of_several

    # Once true it stays so, or the labels would change whenever a sibling is being replaced.
    if not PROCESS.is_one_of_several and is_one_of_several():
        PROCESS.is_one_of_several = True
        _warn("These metrics are of one process of a pre-fork server, so they carry a pid label.")
    return PROCESS.is_one_of_several


@cache
def _warn(problem: str) -> None:
    import logging

    logging.getLogger("poolwatch").warning("poolwatch: %s %s", problem, _ADVICE)
