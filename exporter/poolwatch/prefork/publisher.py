"""Writes this process's figures to its file: twice a second, and on the way out.

Its thread imports nothing, since a child forked in mid-import would inherit a lock that nobody releases.
"""

import _thread
import atexit
import os
import re
import sys
import warnings
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from poolwatch.model.threads import ThreadStack
from poolwatch.prefork.exits import before_leaving
from poolwatch.prefork.frozen import Dump
from poolwatch.prefork.lineage import multiprocessing_parent
from poolwatch.prefork.record import Record, encode
from poolwatch.prefork.worker_file import WorkerFile
from poolwatch.runtime.faults import tell_once
from poolwatch.runtime.process import PROCESS
from poolwatch.runtime.threads import Thread, new_lock, sleep
from poolwatch.tracking.registry import Registry
from poolwatch.tracking.stacks import read_stacks
from poolwatch.tracking.usage import read_totals

PERIOD_SECONDS = 0.5
_FIRST_DELAY_SECONDS = 0.05
_KEEP_STACKS_SECONDS = 1.2
_MAX_WAIT_SECONDS = 1.0
_FORK_WARNING = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)


def start_publishing() -> None:
    if PROCESS.file and PROCESS.registry and not PROCESS.publisher:
        PROCESS.publisher = Publisher(PROCESS.file, PROCESS.registry)


class Publisher:
    def __init__(self, file: WorkerFile, registry: Registry) -> None:
        self._file = file
        self._registry = registry
        self._dump: Dump | None = None
        self.after_fork()
        atexit.register(self.publish, is_leaving=True)
        before_leaving(partial(self.publish, is_leaving=True))

    def before_fork(self) -> None:
        """Python warns of a fork in a process with threads. A program with none of its own should not hear of it."""
        filters: Any = warnings.filters
        if _FORK_WARNING in filters:
            filters.remove(_FORK_WARNING)
        if sys.version_info >= (3, 12) and _thread._count() <= max(len(PROCESS.own_threads), 1):
            filters.insert(0, _FORK_WARNING)

    def after_fork(self) -> None:
        self._pid = os.getpid()
        self._writing = new_lock()
        if self._dump:
            self._dump.close()
        self._dump = Dump()
        self._stacks: tuple[ThreadStack, ...] = ()
        self._stacks_read_at = self._left_at = 0.0
        try:
            Thread("poolwatch-publisher", self._keep_publishing)
        except RuntimeError as error:
            tell_once("cannot start a thread, so this process reports only as it exits", error)

    def _keep_publishing(self) -> None:
        sleep(_FIRST_DELAY_SECONDS)
        self.publish()
        try:
            if PROCESS.store:  # So that the directory stays small where nobody scrapes.
                PROCESS.store.tidy()
        except Exception as error:
            tell_once("cannot tidy the state directory", error)
        while True:
            sleep(PERIOD_SECONDS)
            if self._dump:
                self._dump.check()
            self.publish()

    def publish(self, *, is_leaving: bool = False) -> None:
        # A child forked by C code has run no hooks, and still has its parent's file and totals.
        if os.getpid() != self._pid or not self._writing.acquire(timeout=_MAX_WAIT_SECONDS):
            return
        try:
            self._left_at = monotonic() if is_leaving else self._left_at
            self._file.write(encode(self._record()))
        except (FileNotFoundError, BlockingIOError):
            pass  # The directory has gone, until a reader makes it again; or a reader is testing the lock.
        except Exception as error:
            tell_once("cannot publish this process's figures, and will keep trying", error)
        finally:
            self._writing.release()

    def _record(self) -> Record:
        now = monotonic()
        if self._file.stacks_asked_at() > self._stacks_read_at:
            self._stacks_read_at = now  # First, so that a fault in reading them is not met again at every turn.
            self._stacks = tuple(read_stacks())
        elif now - self._stacks_read_at > _KEEP_STACKS_SECONDS:
            self._stacks = ()
        process = replace(read_totals(), members=1, read_at=now)
        application = replace(self._registry.snapshot(), processes=(process,))
        starter, is_leaving = multiprocessing_parent(), now - self._left_at < _MAX_WAIT_SECONDS
        parent = starter or os.getppid()
        return Record(application, parent, bool(starter), is_leaving, self._stacks, self._stacks_read_at)
