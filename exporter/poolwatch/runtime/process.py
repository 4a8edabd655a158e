"""All that poolwatch keeps for this process, and what becomes of it at a fork.

Every Python process under `run` loads this, so it imports little.
"""

from __future__ import annotations

import os
from weakref import WeakKeyDictionary, WeakSet

TYPE_CHECKING = False  # Importing typing for it would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from socket import socket
    from typing import Any

    from poolwatch.prefork.publisher import Publisher
    from poolwatch.prefork.store import Store
    from poolwatch.prefork.worker_file import WorkerFile
    from poolwatch.tracking.deadlocks import Wait
    from poolwatch.tracking.executors import Worker
    from poolwatch.tracking.registry import Registry
    from poolwatch.tracking.requests import Request
    from poolwatch.tracking.usage import CollectionTimer


class Process:
    """Hot paths bind its tables to names of their own, so a table is emptied and never replaced."""

    def __init__(self) -> None:
        # By the id of the pool, since not every pool can be hashed, and nothing is ever stored on one.
        self.trackers: dict[int, Any] = {}
        self.registry: Registry | None = None  # Holds every tracker once, however many other registries show it.
        self.registries: WeakKeyDictionary[Any, Registry] = WeakKeyDictionary()  # By prometheus-client's registry.
        self.default_registry: Registry | None = None
        self.collection_timer: CollectionTimer | None = None

        # What is under way.
        self.records_requests = False  # A web framework is hooked.
        self.unwatched: set[str] = set()  # Frameworks whose workers run here, and cannot be seen.
        self.workers: dict[int, Worker] = {}  # By thread id. Each thread writes only its own entry.
        self.waits: dict[Worker, Wait] = {}
        self.futures: dict[Any, Any] = {}  # Of tasks that an executor still holds.
        self.requests: dict[Request, float] = {}  # With when each began.

        # How its figures leave it.
        self.file: WorkerFile | None = None
        self.on_first_tracker: Callable[[], object] | None = None
        self.publisher: Publisher | None = None
        self.store: Store | None = None  # Where it is set, registries show all of a server's processes.
        self.is_one_of_several = False
        self.own_threads: dict[int, str] = {}  # By id, with their names.
        self.listeners: WeakSet[socket] = WeakSet()

        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self.after_fork)

    def _before_fork(self) -> None:
        if self.publisher:
            self.publisher.before_fork()

    def after_fork(self) -> None:
        """What the parent did is the parent's to report, and none of its threads run here."""
        for table in (self.workers, self.waits, self.futures, self.requests, self.own_threads):
            table.clear()
        self.is_one_of_several = False
        for listener in list(self.listeners):
            listener.close()  # Nothing here would answer, and it would keep the port after the parent has gone.
        # The publisher comes last, so that a child never publishes its parent's totals.
        for part in (self.registry, *self.registries.values(), self.collection_timer, self.file, self.publisher):
            if part:
                part.after_fork()


PROCESS = Process()
