"""A process's own file in the state directory. Every Python process under `run` loads this, so it imports little.

The process locks the file for as long as it lives. An empty file is a process that has nothing to report.
The file is rewritten through one descriptor, which keeps working after a worker has dropped its privileges and
mostly needs no new blocks from a full disk. A record never overlaps the one before, and the header moves to it last,
so a process that is killed or stopped at any moment leaves a whole record.
"""

import fcntl
import os
import struct
import zlib
from contextlib import suppress
from time import monotonic_ns

from poolwatch.runtime.descriptors import OwnDescriptor

SUFFIX = ".worker"
MAX_RECORD_BYTES = 64 << 20

_HEADER = struct.Struct("III")  # The record's offset, length and checksum.
_QUESTION = struct.Struct("d")  # When a reader last asked for stacks. It follows the header.
_FIRST_OFFSET = _HEADER.size + _QUESTION.size
_READ_ATTEMPTS = 3


class WorkerFile:
    """It keeps one name for the life of the process, so that no total is counted twice if it must be opened again."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._file: OwnDescriptor | None = None
        self.after_fork()

    def after_fork(self) -> None:
        """A child gets a file of its own at once, before it can drop its privileges."""
        self.close()
        self.pid = pid = os.getpid()
        self._path = os.path.join(self.directory, f"{pid}-{birth(pid)}-{monotonic_ns()}{SUFFIX}")
        with suppress(OSError):  # It matters only if there is something to report, and `write` then tries again.
            self._open()

    def _open(self) -> int:
        # The program may have closed it, or a cleaner of temporary files removed it.
        if self._file and (status := self._file.status()) and status.st_nlink:
            return self._file.number
        self.close()
        path = self._path if os.path.exists(self._path) else f"{self._path}.new"
        file = OwnDescriptor(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600))
        try:
            fcntl.flock(file.number, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.rename(path, self._path)  # Only now, or a reader would take it for a dead process's.
        except OSError:
            file.close()
            raise
        self._file, self._start, self._end = file, _FIRST_OFFSET, max(os.fstat(file.number).st_size, _FIRST_OFFSET)
        return file.number

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def write(self, record: bytes) -> None:
        descriptor = self._open()
        if self._end == _FIRST_OFFSET:
            os.ftruncate(descriptor, _FIRST_OFFSET)  # Takes no space, so even a full disk shows that it tried.
        start = _FIRST_OFFSET if _FIRST_OFFSET + len(record) <= self._start else self._end
        written = 0
        while written < len(record):
            written += os.pwrite(descriptor, record[written:], start + written)
        os.pwrite(descriptor, _HEADER.pack(start, len(record), zlib.crc32(record)), 0)
        self._start, self._end = start, start + len(record)

    def stacks_asked_at(self) -> float:
        file = self._file
        question = os.pread(file.number, _QUESTION.size, _HEADER.size) if file and file.status() else b""
        return _QUESTION.unpack(question)[0] if len(question) == _QUESTION.size else 0.0


def birth(pid: int) -> str:
    """Tells apart processes that had the same id. Empty if it has ended, or there is no /proc to ask."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return ""
    return fields[19].decode() if fields and fields[0] not in b"ZX" else ""


def origin(name: str) -> tuple[int, str, float]:
    """The id and birth of the process that a file belongs to, and when it joined."""
    pid, born, joined_at = name.removesuffix(SUFFIX).split("-")
    return int(pid), born, int(joined_at) / 1e9


def is_held(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def read_record(descriptor: int) -> bytes | None:
    """None if it has nothing to report; empty if it has, but no whole record is there."""
    for _ in range(_READ_ATTEMPTS):
        header = os.pread(descriptor, _HEADER.size, 0)
        if len(header) < _HEADER.size:
            return None
        start, length, checksum = _HEADER.unpack(header)
        record = os.pread(descriptor, min(length, MAX_RECORD_BYTES), start)
        if zlib.crc32(record) == checksum:
            return record
    return b""


def ask_for_stacks(descriptor: int, now: float) -> None:
    os.pwrite(descriptor, _QUESTION.pack(now), _HEADER.size)
