"""A registry of a test's own, read the way that a scraper reads it."""

from prometheus_client import CollectorRegistry, generate_latest

import poolwatch
from poolwatch.api.registries import trackers_for
from poolwatch.prefork.store import Store
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.registry import process_registry
from tests.servers.http import Scrape, scrape
from tests.servers.processes import wait_until


class Watcher:
    def __init__(self):
        self.registry = CollectorRegistry()

    def watch(self, pool, name="main"):
        return poolwatch.watch(pool, name=name, registry=self.registry)

    def scrape(self):
        return Scrape(generate_latest(self.registry).decode())

    def value(self, name, /, **labels):
        return self.scrape().value(name, **labels)

    def values(self, prefix, *names, **labels):
        scrape = self.scrape()
        return {name: scrape.value(f"{prefix}_{name}", **labels) for name in names}

    def expect(self, prefix, labels=None, /, **expected):
        """Wait until one scrape shows all of these."""

        def matches():
            assert self.values(prefix, *expected, **(labels or {})) == expected
            return True

        wait_until(matches, ignoring=AssertionError)

    def outcomes(self, name="executor_tasks_finished_total", **labels):
        return {one.labels["outcome"]: one.value for one in self.scrape().series(name, **labels) if one.value}

    def snapshot(self):
        return trackers_for(self.registry).snapshot()


class RunWatcher(Watcher):
    """For a test process under `poolwatch run`, which must find each pool by itself."""

    def __init__(self, endpoint):
        super().__init__()
        self._endpoint = endpoint
        process_registry().__init__()  # Forgets the earlier tests' pools.

    def watch(self, pool, name="main"):
        return pool

    def scrape(self):
        PROCESS.publisher.publish()
        return scrape(f"{self._endpoint}/metrics")

    def snapshot(self):
        PROCESS.publisher.publish()
        return Store(PROCESS.file.directory).snapshot()
