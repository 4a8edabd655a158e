"""The program as `run`'s endpoint sees it: what its processes publish, and what waits in front of them."""

import threading
import time
from dataclasses import replace

from poolwatch.model.application import ApplicationSnapshot, ExecutorSnapshot
from poolwatch.model.threads import ThreadStack
from poolwatch.prefork.listener_names import ListenerNames
from poolwatch.prefork.listeners import Listeners
from poolwatch.prefork.server_pool import ServerPool
from poolwatch.prefork.store import Store

_PERIOD_SECONDS = 1.0
_CLOSE_LOOKS = 10  # In each period.


class Program:
    def __init__(self, pid: int, directory: str, settings: str) -> None:
        self._store = Store(directory)
        self._listeners = Listeners(pid, ListenerNames(settings))
        self._pools: dict[str, ServerPool] = {}
        self._lock = threading.Lock()

    def snapshot(self) -> ApplicationSnapshot:
        with self._lock:
            application = self._store.snapshot()
            servers = self._read_servers()
            executors = tuple(servers.get(pool.name, pool) for pool in application.executors)
            return replace(application, executors=executors, listeners=self._listeners.snapshots())

    def stacks(self) -> list[ThreadStack]:
        return self._store.stacks()

    def follow(self) -> None:
        """Takes a second, and is called over and over. Stalls and saturation are timed whether or not anyone asks."""
        with self._lock:
            self._store.tidy()
            self._read_servers()
            watched = [pool for pool in self._pools.values() if pool.needs_close_watch]
        if not watched:
            time.sleep(_PERIOD_SECONDS)
            return
        for _ in range(_CLOSE_LOOKS):
            time.sleep(_PERIOD_SECONDS / _CLOSE_LOOKS)
            with self._lock:
                self._listeners.read_unix()
                for pool in watched:
                    pool.look()

    def _read_servers(self) -> dict[str, ExecutorSnapshot]:
        servers = self._store.servers(self._pools)
        self._listeners.read(servers.claims, servers.pids)
        for worker in servers.workers:
            if (name := worker.pool.name) not in self._pools:
                self._pools[name] = ServerPool(name, worker.claim.queueing, self._listeners)
        return {
            name: pool.read(
                [worker for worker in servers.workers if worker.pool.name == name],
                [other for other in servers.others if other.name == name],
            )
            for name, pool in self._pools.items()
        }
