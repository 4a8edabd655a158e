"""How a child process tells its parent when a task really started: a timestamp in a small private file.

A future claims to be running as soon as it is handed to the call queue, which holds more tasks than there are
workers. And a message on the pool's own result queue would be taken for a worker going idle.
"""

import os
import struct
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Any

_SLOT = struct.Struct("d")


def _report_and_call(path: str, slot: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with suppress(OSError), open(path, "r+b", buffering=0) as board:  # The task matters more than its timing.
        board.seek(slot * _SLOT.size)
        board.write(_SLOT.pack(monotonic()))
    return function(*args, **kwargs)


def _remove(path: str, descriptor: int, owner: int) -> None:
    os.close(descriptor)
    if os.getpid() == owner:
        with suppress(OSError):
            os.unlink(path)


class StartBoard:
    def __init__(self) -> None:
        self._descriptor, self._path = tempfile.mkstemp(prefix="poolwatch-starts-")
        self._free: list[int] = []
        self._unused = count()
        weakref.finalize(self, _remove, self._path, self._descriptor, os.getpid())

    def reserve(self, item: Any) -> int:
        """Make a work item report its start, and return the slot that it will use."""
        slot = self._free.pop() if self._free else next(self._unused)
        item.fn, item.args = _report_and_call, (self._path, slot, item.fn, *item.args)
        return slot

    def release(self, slot: int) -> None:
        self._free.append(slot)

    def read(self) -> list[float]:
        """The latest start in each slot, which may be that of an earlier task."""
        data = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        return [started_at for (started_at,) in _SLOT.iter_unpack(data)]
