"""A task's wait for other tasks, and how a prefork child shows it to the main process, which knows what is queued."""

import json
import mmap
import os
import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

MAX_IDS = 64
_SLOTS = 1024  # A page costs memory only once it is touched.
_SLOT_BYTES = 4096
_HEADER = struct.Struct("II")  # The length and the checksum of what follows.


class Wait(NamedTuple):
    ids: Sequence[str]
    queues: Sequence[str]  # Those of this worker's own that the task sent any of them to.
    is_endless: bool = False  # Nothing but one of these tasks can end it.
    until: float | None = None  # For a task that polls: when it counts as having stopped.


class SharedWaits:
    """Memory that forked children inherit, with a slot for each child's index. It takes no file and no lock."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _SLOTS * _SLOT_BYTES)

    def write(self, index: int, wait: Wait | None) -> None:
        data = json.dumps([os.getpid(), wait]).encode()
        if _HEADER.size + len(data) > _SLOT_BYTES:
            data = b""
        start = index % _SLOTS * _SLOT_BYTES
        self._memory[start : start + _HEADER.size + len(data)] = _HEADER.pack(len(data), zlib.crc32(data)) + data

    def read(self, index: int, pid: int) -> Wait | None:
        """None also while it is being written, and for what an earlier child of that index left behind."""
        start = index % _SLOTS * _SLOT_BYTES
        length, checksum = _HEADER.unpack_from(self._memory, start)
        data = self._memory[start + _HEADER.size : start + _HEADER.size + length]
        if not data or zlib.crc32(data) != checksum:
            return None
        writer, fields = json.loads(data)
        return Wait(*fields) if fields and writer == pid else None
