"""The stack of a process in which one call holds the GIL, so that no Python code can answer for it.

faulthandler can, from a signal's handler. The signal goes to the thread that is running, which then describes only
itself: so it races with nothing, and interrupts no wait. SIGURG is ignored by a process that has no handler for it.
"""

import faulthandler
import os
import signal
import time
from contextlib import suppress

from poolwatch.model.threads import ThreadStack, Wait
from poolwatch.runtime.descriptors import OwnDescriptor
from poolwatch.tracking.call_sites import site_in
from poolwatch.tracking.frames import parse_dump

_NAME = "poolwatch-stack"
_ANSWER_SECONDS = 0.1
_SILENT_SECONDS = 2.0


class Dump:
    """In the watched process: the file in memory to which its handler writes."""

    def __init__(self) -> None:
        self._file: OwnDescriptor | None = None
        with suppress(AttributeError, OSError):  # Not Linux.
            if signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
                self._file = OwnDescriptor(os.memfd_create(_NAME))
                faulthandler.register(signal.SIGURG, self._file.number, all_threads=False)

    def check(self) -> None:
        """With no such file, no signal is sent to a program that has come to use it."""
        if signal.getsignal(signal.SIGURG) != signal.SIG_DFL:
            self.close()
        elif self._file and self._file.status():
            os.utime(self._file.number)  # A sign of life that, unlike a record, needs no room on any disk.

    def close(self) -> None:
        if self._file:
            self._file.close()


def frozen_stack(pid: int) -> ThreadStack | None:
    """From outside. None unless the process is known to be frozen, which it cannot be if it is another user's."""
    with suppress(OSError, StopIteration):
        dump = next(filter(_is_ours, (f"/proc/{pid}/fd/{name}" for name in os.listdir(f"/proc/{pid}/fd"))))
        before = os.stat(dump)
        if time.time() - before.st_mtime < _SILENT_SECONDS:
            return None
        if _state(pid, pid) in "Tt":
            return ThreadStack(pid, 0, "", "", (), wait=Wait("stopped"))
        frames: tuple[str, ...] = ()
        for thread in (one for one in map(int, os.listdir(f"/proc/{pid}/task")) if _keeps_running(pid, one)):
            os.kill(thread, signal.SIGURG)  # Linux gives it to the thread with that id, if that one takes it.
            time.sleep(_ANSWER_SECONDS)
            with open(dump, errors="replace") as file:
                file.seek(before.st_size)
                frames = next(iter(parse_dump(file.read()).values()), ())
            os.utime(dump, ns=(before.st_atime_ns, before.st_mtime_ns))  # Its writing was no sign of life.
            break
        return ThreadStack(pid, 0, "the thread that holds the GIL", "", frames, site_in(frames), Wait("gil"))
    return None


def _is_ours(descriptor: str) -> bool:
    with suppress(OSError):
        return os.readlink(descriptor).startswith(f"/memfd:{_NAME}")
    return False


def _state(pid: int, thread: int) -> str:
    with open(f"/proc/{pid}/task/{thread}/stat") as file:
        return file.read().rpartition(")")[2].split()[0]


def _keeps_running(pid: int, thread: int) -> bool:
    """A thread that waits for the GIL runs for an instant every few milliseconds."""
    for _ in range(4):
        if _state(pid, thread) != "R":
            return False
        time.sleep(0.003)
    return True
