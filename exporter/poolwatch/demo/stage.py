"""What a scene is built from: watched pools and steady traffic, all of which end when the stage does."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prometheus_client import CollectorRegistry
from sqlalchemy import Engine, create_engine, event

from poolwatch.api.bounded_executor import BoundedExecutor
from poolwatch.api.operations import Operation, operation
from poolwatch.api.watching import watch
from poolwatch.databases.target import Target, TaskTable
from poolwatch.demo.scratch import Scratch, scratch_database
from poolwatch.errors import QueueFullError


@dataclass(slots=True)
class Dial:
    """A rate or a duration, which an incident may turn."""

    value: float


class Stage(ExitStack):
    def __init__(self, registry: CollectorRegistry, db: Target | None) -> None:
        super().__init__()
        self.registry = registry
        self.db = db
        self.task_tables: list[TaskTable] = []
        self.root_session: int | None = None  # Who is truly to blame for a lock, to check an alert against.
        self.at_onset: list[Callable[[], object]] = []
        self.ending = threading.Event()

    def begin(self) -> None:
        """Start the incident."""
        for step in self.at_onset:
            step()

    def turn(self, dial: Dial, value: float) -> None:
        """Set the dial to this value at the onset."""
        self.at_onset.append(lambda: setattr(dial, "value", value))

    def watching(self, target: Target) -> Target:
        """The target, set to watch this scene's task tables too."""
        if not self.task_tables:
            return target
        return replace(self.scratch.inside(target), task_tables=(*target.task_tables, *self.task_tables))

    def pause(self, seconds: float | None) -> None:
        """Stands in for work done elsewhere. With None, the answer never comes."""
        self.ending.wait(seconds)

    def operation(self, name: str, key: object = None) -> Operation:
        return operation(name, key, registry=self.registry)

    def executor(self, name: str, workers: int, max_queue: int | None = None) -> Executor:
        if max_queue is None:
            pool = watch(ThreadPoolExecutor(workers, name), name, registry=self.registry)
        else:
            pool = BoundedExecutor(workers, name=name, max_queue=max_queue, registry=self.registry)
        self.callback(pool.shutdown, cancel_futures=True)
        return pool

    @cached_property
    def scratch(self) -> Scratch:
        assert self.db
        return self.enter_context(scratch_database(self.db))

    def server_pool(self, name: str, size: int, timeout: float = 30) -> Engine:
        return self._watched(self.scratch.engine(pool_size=size, max_overflow=0, pool_timeout=timeout), name)

    def sqlite_pool(self, name: str, size: int, timeout: float = 30) -> Engine:
        """On it, `SELECT pause(seconds)` is a query that takes that long."""
        file = Path(self.enter_context(TemporaryDirectory(prefix="poolwatch-demo-")), "demo.db")
        engine = create_engine(f"sqlite:///{file}", pool_size=size, max_overflow=0, pool_timeout=timeout)

        @event.listens_for(engine, "connect")
        def prepare(connection: Any, _: object) -> None:
            connection.create_function("pause", 1, self.pause)
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")

        engine.connect().close()  # Two connections cannot both be the first to set the journal mode.
        return self._watched(engine, name)

    def _watched(self, engine: Engine, name: str) -> Engine:
        self.callback(engine.dispose)
        return watch(engine, name, registry=self.registry)

    def thread(self, name: str, run: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self.callback(thread.join)
        return thread

    def repeat(self, per_second: Dial, step: Callable[[], object]) -> None:
        def run() -> None:
            due = time.monotonic()
            while not self.ending.wait(max(due - time.monotonic(), 0)):
                step()
                # It makes up for a short delay, but not for a suspended laptop.
                due = max(due + 1 / per_second.value, time.monotonic() - 1)

        self.thread("callers", run)

    def traffic(self, pool: Executor, task: Callable[[], object], per_second: Dial, callers: int = 10_000) -> None:
        """Each caller waits for its task, which bounds the memory of a demo that is left running."""
        free = threading.Semaphore(callers)

        def call() -> None:
            if free.acquire(blocking=False):
                try:
                    pool.submit(task).add_done_callback(lambda _: free.release())
                except QueueFullError:
                    free.release()

        self.repeat(per_second, call)


def query(engine: Engine, seconds: float) -> None:
    """A query that takes this long, on a pool from `Stage.sqlite_pool`."""
    with engine.connect() as connection:
        connection.exec_driver_sql("SELECT pause(?)", (seconds,)).all()


def offer(pool: Executor, task: Callable[[], object], count: int = 1) -> None:
    """Submit as many of these as there is room for."""
    with suppress(QueueFullError):
        for _ in range(count):
            pool.submit(task)
