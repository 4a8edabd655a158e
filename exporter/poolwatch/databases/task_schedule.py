"""When to read a target's task tables, on a connection apart from the one that reads locks."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from poolwatch.databases.engine import DatabaseCollector
from poolwatch.databases.kept_connection import KeptConnection
from poolwatch.databases.target import Target, TaskTable
from poolwatch.errors import PoolwatchError
from poolwatch.model.database import CollectorRun, LockKind, Locks, TaskTableSample

log = logging.getLogger(__name__)

_KINDS_THAT_BLOCK_READS: tuple[LockKind, ...] = ("metadata", "table", "flush")


@dataclass(slots=True)
class _Entry:
    table: TaskTable
    due_at: float = 0.0
    run: CollectorRun | None = None
    sample: TaskTableSample | None = None

    @property
    def collector(self) -> str:
        return f"task_table:{self.table.name}"


class TaskSchedule:
    """`due`, `read` and `disconnect` never overlap. The rest may be called at any time."""

    def __init__(self, target: Target, collector: DatabaseCollector[Any]) -> None:
        self._target = target
        self._collector = collector
        self._entries = {table: _Entry(table) for table in target.task_tables}
        self._kept = KeptConnection(collector.connect)

    def runs(self) -> list[CollectorRun]:
        return [run for entry in self._entries.values() if (run := entry.run)]

    def samples(self) -> tuple[TaskTableSample, ...]:
        return tuple(sample for entry in self._entries.values() if (sample := entry.sample))

    def due(self, locks: Locks) -> list[TaskTable]:
        """A skipped table keeps its last sample, whose age shows, and stays due."""
        tables = []
        for table, entry in self._entries.items():
            if time.monotonic() < entry.due_at:
                continue
            if _may_have_waiters(table, locks):
                why = "sessions wait for a lock on it, or on a table that cannot be named"
                entry.run = CollectorRun(entry.collector, success=True, seconds=0.0, skipped=True, detail=why)
            else:
                tables.append(table)
        return tables

    def read(self, tables: Iterable[TaskTable]) -> None:
        for table in tables:
            entry, began, failure = self._entries[table], time.monotonic(), ""
            try:
                entry.sample = self._sample(table)
            except Exception as error:
                entry.sample = None
                expected = isinstance(error, PoolwatchError)
                failure = str(error) if expected else f"poolwatch failed with {type(error).__name__}"
                if not entry.run or entry.run.detail != failure:
                    log.warning("%s: cannot read %s: %r", self._target.name, table.name, failure, exc_info=not expected)
            entry.run = CollectorRun(entry.collector, not failure, time.monotonic() - began, detail=failure)
            entry.due_at = time.monotonic() + table.interval_seconds

    def disconnect(self) -> None:
        self._kept.close()

    def _sample(self, table: TaskTable) -> TaskTableSample:
        return self._kept.use(lambda login: self._collector.task_table(login.connection, table))


def _may_have_waiters(table: TaskTable, locks: Locks) -> bool:
    name = table.name.casefold()
    if any(f"{wait.schema}.{wait.table}".casefold() == name for wait in locks.waits):
        return True
    # Some servers count waiters without saying for which table.
    elsewhere = sum(len(wait.sessions) for wait in locks.waits if wait.table and wait.kind in _KINDS_THAT_BLOCK_READS)
    return sum(locks.by_kind.get(kind, 0) for kind in _KINDS_THAT_BLOCK_READS) > elsewhere
