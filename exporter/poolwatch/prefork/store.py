"""Reads the state directory. Any number of processes may, and none ever waits for another, which may be stopped."""

import fcntl
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import psutil

from poolwatch.model.application import ApplicationSnapshot, ProcessSnapshot, merge_applications, retire_application
from poolwatch.model.threads import ThreadStack
from poolwatch.prefork.combining import Names, admit, fold, without_spare_copies
from poolwatch.prefork.directory import member_names, opened
from poolwatch.prefork.member_file import ask_for_stacks, is_held, origin, read_record
from poolwatch.prefork.record import Record

_ARCHIVE = "archive"
_STACKS_SECONDS = 1.5
_POLL_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class _Archive:
    """The totals of every process that has gone, so that neither reading nor the disk grows with their number."""

    totals: ApplicationSnapshot = field(default_factory=ApplicationSnapshot)
    names: Names = field(default_factory=dict)
    files: frozenset[str] = frozenset()  # Counted in the totals, and perhaps not deleted yet.


@dataclass(frozen=True, slots=True)
class _Member:
    pid: int
    is_alive: bool
    data: bytes | None = None
    record: Record | None = None


_decode_record = msgspec.json.Decoder(Record, strict=False).decode
_decode_archive = msgspec.json.Decoder(_Archive).decode


class Store:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._members: dict[str, _Member] = {}
        self._out_of_files_since: float | None = None

    def application(self) -> ApplicationSnapshot:
        archive, members = self._read()
        live = [(one.pid, one.record) for one in members.values() if one.is_alive and one.record]
        applications = [archive.totals, *_retired(members), *without_spare_copies(live)]
        names = admit(archive.names, applications)
        if names != archive.names or not all(one.is_alive for one in members.values()):
            self.tidy()
        usage = ApplicationSnapshot(processes=(*(_usage(pid) for pid, _ in live), *self._unseen()))
        return merge_applications([*(fold(one, names) for one in applications), usage])

    def stacks(self) -> list[ThreadStack]:
        asked_at = time.monotonic()
        pending = {name: one for name, one in self._read()[1].items() if one.is_alive and one.record}
        for name in pending:
            with suppress(OSError), opened(self._directory, name, os.O_WRONLY) as descriptor:
                ask_for_stacks(descriptor, asked_at)
        stacks: list[ThreadStack] = []
        while pending and time.monotonic() < asked_at + _STACKS_SECONDS:
            time.sleep(_POLL_SECONDS)
            for name in list(pending):
                member = self._read_member(name)
                if not member or not member.is_alive:
                    del pending[name]
                elif member.record and member.record.stacks_read_at >= asked_at:
                    stacks += member.record.stacks
                    del pending[name]
        return stacks + [ThreadStack(one.pid, 0, "", "", ()) for one in pending.values()]

    def tidy(self) -> None:
        """Move dead processes into the archive. Where that fails, as on a full disk, their files stay and count."""
        with suppress(OSError), opened(self._directory, ".") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                self._archive_the_dead()
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would not release it, had this process forked meanwhile.

    def _archive_the_dead(self) -> None:
        archive, members = self._read()
        self._delete(archive.files)
        self._delete({name for name, one in members.items() if not one.is_alive and not one.record})
        dead = frozenset(name for name, one in members.items() if not one.is_alive and one.record)
        names = admit(archive.names, (one.record.application for one in members.values() if one.record))
        if dead or names != archive.names:
            totals = merge_applications([archive.totals, *(fold(one, names) for one in _retired(members))])
            draft = Path(self._directory, f"{_ARCHIVE}.new")
            draft.write_bytes(msgspec.json.encode(_Archive(totals, names, dead)))
            draft.replace(draft.with_name(_ARCHIVE))
            self._delete(dead)

    def _delete(self, names: set[str] | frozenset[str]) -> None:
        for name in names:
            Path(self._directory, name).unlink(missing_ok=True)

    def _read(self) -> tuple[_Archive, dict[str, _Member]]:
        while True:
            before = self._read_archive()
            members = {name: one for name in member_names(self._directory) if (one := self._read_member(name))}
            if self._read_archive() == before:  # Otherwise a process may have been counted twice, or not at all.
                break
        self._members = members
        archive = _decode_archive(before) if before else _Archive()
        return archive, {name: one for name, one in members.items() if name not in archive.files}

    def _read_archive(self) -> bytes:
        try:
            return Path(self._directory, _ARCHIVE).read_bytes()
        except FileNotFoundError:
            return b""

    def _read_member(self, name: str) -> _Member | None:
        try:
            with opened(self._directory, name) as descriptor:
                is_alive = is_held(descriptor)  # First, so that a dead process's record is its last.
                data = read_record(descriptor)
        except FileNotFoundError:
            return None
        pid, joined_at = origin(name)
        if data is None:
            return _Member(pid, is_alive)
        known = self._members.get(name)
        record = known.record if known else None
        if not known or known.data != data:
            with suppress(msgspec.DecodeError):  # The record before stays, and its staleness shows.
                record = _decode_record(data)
        silent = ProcessSnapshot("", members=1, read_at=joined_at)
        return _Member(pid, is_alive, data, record or Record(ApplicationSnapshot(processes=(silent,))))

    def _unseen(self) -> tuple[ProcessSnapshot, ...]:
        """With no file left to create, a new worker cannot even say that it exists. That shows as staleness."""
        disk = os.statvfs(self._directory)
        if disk.f_favail or not disk.f_files:
            self._out_of_files_since = None
            return ()
        self._out_of_files_since = self._out_of_files_since or time.monotonic()
        return (ProcessSnapshot("", read_at=self._out_of_files_since),)


def _retired(members: dict[str, _Member]) -> list[ApplicationSnapshot]:
    return [retire_application(one.record.application) for one in members.values() if one.record and not one.is_alive]


def _usage(pid: int) -> ProcessSnapshot:
    """Read from outside, so that the program needs no psutil. The publisher's own thread and file are left out."""
    usage = ProcessSnapshot("")
    with suppress(psutil.Error):  # It has just ended; or, for its files, it is another user's by now.
        process = psutil.Process(pid)
        usage = replace(usage, resident_bytes=process.memory_info().rss, threads=max(process.num_threads() - 1, 1))
        usage = replace(usage, open_files=max(process.num_fds() - 1, 0))
    return usage
