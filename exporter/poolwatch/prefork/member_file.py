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
from time import monotonic_ns

DIRECTORY_VARIABLE = "POOLWATCH_STATE_DIRECTORY"
SUFFIX = ".member"
MAX_RECORD_BYTES = 64 << 20

_HEADER = struct.Struct("III")  # The record's offset, length and checksum.
_QUESTION = struct.Struct("d")  # When a reader last asked for stacks. It follows the header.
_FIRST_OFFSET = _HEADER.size + _QUESTION.size
_READ_ATTEMPTS = 3


class MemberFile:
    def __init__(self, directory: str) -> None:
        path = os.path.join(directory, f"{os.getpid()}-{monotonic_ns()}")
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            self._identity = os.fstat(self._descriptor)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            os.rename(path, path + SUFFIX)  # Only now, or a reader would take it for a dead process's.
        except OSError:
            os.close(self._descriptor)
            raise
        self._start = self._end = _FIRST_OFFSET

    @property
    def is_open(self) -> bool:
        """A program may close every descriptor, and get this one's number for a file of its own."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._identity)
        except OSError:
            return False

    def close(self) -> None:
        if self.is_open:
            os.close(self._descriptor)

    def write(self, record: bytes) -> None:
        if self._end == _FIRST_OFFSET:
            os.ftruncate(self._descriptor, _FIRST_OFFSET)  # Takes no space, so even a full disk shows that it tried.
        start = _FIRST_OFFSET if _FIRST_OFFSET + len(record) <= self._start else self._end
        written = 0
        while written < len(record):
            written += os.pwrite(self._descriptor, record[written:], start + written)
        os.pwrite(self._descriptor, _HEADER.pack(start, len(record), zlib.crc32(record)), 0)
        self._start, self._end = start, start + len(record)

    def stacks_asked_at(self) -> float:
        question = os.pread(self._descriptor, _QUESTION.size, _HEADER.size)
        return _QUESTION.unpack(question)[0] if len(question) == _QUESTION.size else 0.0


class Membership:
    """This process's file. A forked child gets one of its own at once, before it can drop its privileges."""

    current: "Membership | None" = None

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._file: MemberFile | None = None
        self._renew()
        os.register_at_fork(after_in_child=self._renew)
        Membership.current = self

    def leave(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _renew(self) -> None:
        self.leave()
        try:
            self.file()
        except OSError:
            return  # It matters only if there is something to report, and the publisher then tries again.

    def file(self) -> MemberFile:
        if not (self._file and self._file.is_open):
            self._file = MemberFile(self.directory)
        return self._file


def origin(name: str) -> tuple[int, float]:
    """The process that a file belongs to, and when it joined."""
    pid, _, joined_at = name.removesuffix(SUFFIX).partition("-")
    return int(pid), int(joined_at) / 1e9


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
