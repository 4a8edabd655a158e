"""Reads the state directory. Any number of processes may, and none ever waits for another, which may be stopped."""

import fcntl
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import psutil

from poolwatch.model.application import (
    ApplicationSnapshot,
    ExecutorSnapshot,
    ProcessSnapshot,
    merge_applications,
    retire_application,
)
from poolwatch.model.listeners import Claim
from poolwatch.model.merging import retire
from poolwatch.model.threads import ThreadStack
from poolwatch.prefork.combining import Names, admit, fold, without_spare_copies
from poolwatch.prefork.directory import opened, restore, worker_names
from poolwatch.prefork.record import Record
from poolwatch.prefork.server_workers import ServerWorker, server_workers, unfinished
from poolwatch.prefork.worker_file import ask_for_stacks, birth, is_held, origin, read_record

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
class _Worker:
    pid: int
    is_held: bool
    is_alive: bool
    data: bytes | None = None
    record: Record | None = None
    claims: tuple[Claim, ...] = ()  # Taken out of the record.


@dataclass(frozen=True, slots=True)
class Servers:
    pids: list[int]
    claims: list[Claim]
    workers: list[ServerWorker]
    others: list[ExecutorSnapshot]  # Totals of executors with no claim. Some may share a name with those that have.


_decode_record = msgspec.json.Decoder(Record, strict=False).decode
_decode_archive = msgspec.json.Decoder(_Archive).decode


class Store:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._workers: dict[str, _Worker] = {}
        self._archive = b""
        self._latest: tuple[_Archive, dict[str, _Worker]] = (_Archive(), {})
        self._out_of_files_since: float | None = None

    def snapshot(self) -> ApplicationSnapshot:
        archive, workers = self._read()
        live = [(one.pid, one.record) for one in workers.values() if one.is_alive and one.record]
        servers = {one.pid for one in workers.values() if any(claim.executor for claim in one.claims)}
        applications = [archive.totals, *_retired(workers), *without_spare_copies(live, servers)]
        names = admit(archive.names, applications)
        if names != archive.names or not all(one.is_alive for one in workers.values()):
            self.tidy()
        usage = ApplicationSnapshot(processes=(*(_usage(pid) for pid, _ in live), *self._unseen()))
        # Part of a server's queue is the kernel's, which only prefork/program.py adds.
        partial = {claim.executor for one in workers.values() for claim in one.claims if claim.queueing != "worker"}
        unseen = ApplicationSnapshot(executors=tuple(ExecutorSnapshot(name, unseen=True) for name in partial))
        return merge_applications([*(fold(one, names) for one in (*applications, unseen)), usage])

    def servers(self, known: Iterable[str]) -> Servers:
        """As of the last snapshot or tidying. It reads nothing."""
        archive, workers = self._latest
        live = [one for one in workers.values() if one.is_alive]
        names = {*known, *(claim.executor for one in live for claim in one.claims)}
        unclaimed = (
            retire(pool)
            for one in live
            if one.record
            for pool in one.record.application.executors
            if pool.name in names and all(claim.executor != pool.name for claim in one.claims)
        )
        retired = (pool for one in (archive.totals, *_retired(workers)) for pool in one.executors)
        return Servers(
            pids=[one.pid for one in live],
            claims=[claim for one in live for claim in one.claims],
            workers=[each for one in live if one.record for each in server_workers(one.record, one.claims)],
            others=[*retired, *unclaimed],
        )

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
                worker = self._read_worker(name)
                if not worker or not worker.is_alive:
                    del pending[name]
                elif worker.record and worker.record.stacks_read_at >= asked_at:
                    stacks += worker.record.stacks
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
        archive, workers = self._read()
        self._delete(archive.files)
        self._delete({name for name, one in workers.items() if not one.is_alive and not one.record})
        dead = frozenset(name for name, one in workers.items() if not one.is_alive and one.record)
        names = admit(archive.names, (one.record.application for one in workers.values() if one.record))
        if dead or names != archive.names or (self._archive and not Path(self._directory, _ARCHIVE).exists()):
            # How these ended depends on the time, so it is decided only here, once.
            lost = [unfinished(one.record, one.claims) for one in workers.values() if one.record and not one.is_alive]
            totals = merge_applications([archive.totals, *(fold(one, names) for one in (*_retired(workers), *lost))])
            draft = Path(self._directory, f"{_ARCHIVE}.new")
            draft.write_bytes(msgspec.json.encode(_Archive(totals, names, dead)))
            draft.replace(draft.with_name(_ARCHIVE))
            self._delete(dead)

    def _delete(self, names: set[str] | frozenset[str]) -> None:
        for name in names:
            Path(self._directory, name).unlink(missing_ok=True)

    def _read(self) -> tuple[_Archive, dict[str, _Worker]]:
        restore(self._directory)  # A cleaner of temporary files may remove it, or any file in it.
        while True:
            before = self._read_archive()
            workers = {name: one for name in worker_names(self._directory) if (one := self._read_worker(name))}
            if self._read_archive() == before:  # Otherwise a process may have been counted twice, or not at all.
                break
        # A file that has gone was archived by another reader, or else lost. Its process will write it again if it can.
        for name, one in self._workers.items():
            if name not in workers and one.record:
                is_alive = _still_runs(name) and not one.record.is_leaving
                if is_alive or before == self._archive:
                    workers[name] = replace(one, is_held=False, is_alive=is_alive)
        newest = {origin(name)[:2]: name for name in sorted(workers, key=origin)}
        for name, one in workers.items():
            if not one.is_held and newest[origin(name)[:2]] != name:  # It has become another Python program.
                workers[name] = replace(one, is_alive=False)
        archive = _decode_archive(before) if before else _Archive()
        workers = {name: one for name, one in workers.items() if name not in archive.files}
        self._workers, self._archive, self._latest = workers, before, (archive, workers)
        return archive, workers

    def _read_archive(self) -> bytes:
        try:
            return Path(self._directory, _ARCHIVE).read_bytes()
        except FileNotFoundError:
            return self._archive

    def _read_worker(self, name: str) -> _Worker | None:
        try:
            with opened(self._directory, name) as descriptor:
                held = is_held(descriptor)  # First, so that a dead process's record is its last.
                runs = held or _still_runs(name)
                data = read_record(descriptor)
        except FileNotFoundError:
            return None
        pid, _, joined_at = origin(name)
        known = self._workers.get(name)
        record, claims = (known.record, known.claims) if known else (None, ())
        if data is not None and (not known or known.data != data):
            with suppress(msgspec.DecodeError):  # The record before stays, and its staleness shows.
                record = _decode_record(data)
                claims = tuple(claim for one in record.application.listeners for claim in one.claims)
                record = replace(record, application=replace(record.application, listeners=()))
            record = record or Record(ApplicationSnapshot(processes=(ProcessSnapshot("", 1, read_at=joined_at),)))
        return _Worker(pid, held, held or bool(runs and record and not record.is_leaving), data, record, claims)

    def _unseen(self) -> tuple[ProcessSnapshot, ...]:
        """With no file left to create, a new worker cannot even say that it exists. That shows as staleness."""
        disk = os.statvfs(self._directory)
        if disk.f_favail or not disk.f_files:
            self._out_of_files_since = None
            return ()
        self._out_of_files_since = self._out_of_files_since or time.monotonic()
        return (ProcessSnapshot("", read_at=self._out_of_files_since),)


def _still_runs(name: str) -> bool:
    """A program that closes every descriptor lets go of its lock, until it next publishes."""
    pid, born, _ = origin(name)
    return bool(born) and birth(pid) == born


def _retired(workers: dict[str, _Worker]) -> list[ApplicationSnapshot]:
    return [retire_application(one.record.application) for one in workers.values() if one.record and not one.is_alive]


def _usage(pid: int) -> ProcessSnapshot:
    """Read from outside, so that the program needs no psutil. The publisher's own thread and files are left out."""
    usage = ProcessSnapshot("")
    with suppress(psutil.Error):  # It has just ended; or, for its files, it is another user's by now.
        process = psutil.Process(pid)
        usage = replace(usage, resident_bytes=process.memory_info().rss, threads=max(process.num_threads() - 1, 1))
        usage = replace(usage, open_files=max(process.num_fds() - 2, 0))
    return usage
