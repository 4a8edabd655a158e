"""A watchdog thread for each target, and their counters as a collector."""

import threading
from collections.abc import Iterable
from time import monotonic
from typing import Self

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.registry import Collector

from poolwatch.databases.target import Target
from poolwatch.guard.policy import Policy
from poolwatch.guard.watchdog import Watchdog
from poolwatch.metrics.guard import GUARD

_CLOSE_SECONDS = 2.0  # A thread that waits for a silent server is left behind.


class Guard(Collector):
    """It watches inside a `with` block."""

    def __init__(self, targets: Iterable[Target], policy: Policy) -> None:
        self._watchdogs = [Watchdog(target, policy) for target in targets]
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=one.run, args=(self._stop,), name="poolwatch-guard", daemon=True)
            for one in self._watchdogs
        ]

    def collect(self) -> list[Family]:
        return list(GUARD.families([one.snapshot() for one in self._watchdogs], monotonic()))

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        deadline = monotonic() + _CLOSE_SECONDS
        for thread in self._threads:
            thread.join(deadline - monotonic())
