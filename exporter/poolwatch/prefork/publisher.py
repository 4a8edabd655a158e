"""Writes this process's figures to its file: twice a second, and on the way out.

Its thread imports nothing, since a child forked in mid-import would inherit a lock that nobody releases.
"""

import _thread
import atexit
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from time import monotonic
from typing import Any

from poolwatch.instrument.process import read_totals
from poolwatch.instrument.stacks import read_stacks
from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.threads import ThreadStack
from poolwatch.prefork.faults import tell_once
from poolwatch.prefork.lineage import multiprocessing_parent
from poolwatch.prefork.member_file import Membership
from poolwatch.prefork.real_threads import sleep, start_thread
from poolwatch.prefork.record import Record, encode

PERIOD_SECONDS = 0.5
_FIRST_DELAY_SECONDS = 0.05
_KEEP_STACKS_SECONDS = 3.0
_MAX_WAIT_SECONDS = 1.0
# None of these runs exit handlers. multiprocessing leaves by the first, and uvicorn by the last.
_WAYS_OUT = ((os, "_exit"), (os, "execv"), (os, "execve"), (signal, "raise_signal"))
_FORK_WARNING = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)


def _excuse_our_thread() -> None:
    """Python warns of a fork in a process with threads. A program that has none of its own should not hear of it."""
    filters: Any = warnings.filters
    if _FORK_WARNING in filters:
        filters.remove(_FORK_WARNING)
    if _thread._count() == 1:
        filters.insert(0, _FORK_WARNING)


class Publisher:
    def __init__(self, membership: Membership, read: Callable[[], ApplicationSnapshot]) -> None:
        self._membership = membership
        self._read = read
        self.chore: Callable[[], object] | None = None  # Done once by each process, on the publishing thread.
        self._begin()
        # After the ledgers' own hooks, so that a child never publishes its parent's totals.
        os.register_at_fork(after_in_child=self._begin)
        if sys.version_info >= (3, 12):
            os.register_at_fork(before=_excuse_our_thread)
        atexit.register(self.publish)
        for module, name in _WAYS_OUT:
            setattr(module, name, self._publishing_first(getattr(module, name)))

    def _publishing_first(self, leave: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(leave)
        def publish_and_leave(*args: Any, **kwargs: Any) -> Any:
            try:
                self.publish()
            finally:
                result = leave(*args, **kwargs)
            return result

        return publish_and_leave

    def _begin(self) -> None:
        self._pid = os.getpid()
        self._writing = _thread.RLock()
        self._stacks: tuple[ThreadStack, ...] = ()
        self._stacks_read_at = 0.0
        # A thread inherits this mask. Without it, it could take a signal that the program waits for or has blocked.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._thread = start_thread(self._keep_publishing, ())
        except RuntimeError as error:
            tell_once("cannot start a thread, so this process reports only as it exits", error)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _keep_publishing(self) -> None:
        sleep(_FIRST_DELAY_SECONDS)
        self.publish()
        try:
            if self.chore:
                self.chore()
        except Exception as error:
            tell_once("cannot tidy the state directory", error)
        while True:
            sleep(PERIOD_SECONDS)
            self.publish()

    def publish(self) -> None:
        # A child forked by C code has run no hooks, and still has its parent's file and totals.
        if os.getpid() != self._pid or not self._writing.acquire(timeout=_MAX_WAIT_SECONDS):
            return
        try:
            file = self._membership.file()
            file.write(encode(self._record(file.stacks_asked_at())))
        except FileNotFoundError:
            pass  # The directory went with the command, which this process has outlived.
        except Exception as error:
            tell_once("cannot publish this process's figures, and will keep trying", error)
        finally:
            self._writing.release()

    def _record(self, stacks_asked_at: float) -> Record:
        now = monotonic()
        if stacks_asked_at > self._stacks_read_at:
            self._stacks_read_at = now
            self._stacks = tuple(
                stack
                for stack in read_stacks()
                if stack.ident != self._thread and not stack.name.startswith("poolwatch-")
            )
        elif now - self._stacks_read_at > _KEEP_STACKS_SECONDS:
            self._stacks = ()
        process = replace(read_totals(), members=1, read_at=now)
        application = replace(self._read(), processes=(process,))
        starter = multiprocessing_parent()
        return Record(application, starter or os.getppid(), bool(starter), self._stacks, self._stacks_read_at)
