"""The accept queues of a program's listening sockets, read from outside it. So they are right while it is frozen."""

import logging
import os
import socket
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic

import psutil

from poolwatch.model.listeners import Claim, ListenerSnapshot
from poolwatch.prefork.listener_names import ListenerNames
from poolwatch.prefork.sock_diag import Connection, Listener, SockDiag

log = logging.getLogger(__name__)

# A socket that nobody has claimed is reported once it is this old. By then poolwatch's own would have been claimed.
_NEW_SECONDS = 1.0
_SEARCH_SECONDS = 30.0  # A program may also be handed a socket that has long been listening.


@dataclass(slots=True)
class Queue:
    """Of one listening socket."""

    listener: Listener
    found_at: float
    is_held: bool = False  # By one of the program's processes.
    executor: str | None = None  # Of the last claim on it, which outlasts the worker that made it.
    arrivals: list[float] = field(default_factory=list)  # Of those that wait, oldest first. In doubt they are late.
    clients: list[int] = field(default_factory=list)  # The same ones' inodes, for a Unix socket.
    unlisted_since: float | None = None

    @property
    def address(self) -> tuple[int, str, int]:
        return self.listener.family, self.listener.host, self.listener.port

    @property
    def is_unix(self) -> bool:
        return self.listener.family == socket.AF_UNIX


class Listeners:
    def __init__(self, program: int, names: ListenerNames) -> None:
        self._program, self._names = program, names
        self._kernel = SockDiag()
        self._queues: dict[int, Queue] = {}  # Of every listener in the network namespace, by inode.
        self._searched_at = float("-inf")
        self._has_warned = False

    def read(self, claims: Sequence[Claim], pids: Collection[int]) -> None:
        """`pids` are processes of the program, which need not descend from it any more."""
        listeners: list[Listener] = []
        for list_some in (self._kernel.tcp_listeners, self._kernel.unix_listeners):
            with self._failing_alone():  # Each needs a module of the kernel's.
                listeners += list_some()
        self._find(listeners, claims, pids)
        for time_some in (self._time_tcp_queues, self._time_unix_queues):
            with self._failing_alone():
                time_some()

    def read_unix(self) -> None:
        """Far cheaper than `read`. The kernel keeps no times for these, so they are as exact as this is frequent."""
        with self._failing_alone():
            for listener in self._kernel.unix_listeners():
                if listener.inode in self._queues:
                    self._queues[listener.inode].listener = listener
            self._time_unix_queues()

    def of(self, executor: str) -> list[Queue]:
        return [queue for queue in self._queues.values() if queue.executor == executor]

    def unanswered(self, queues: Sequence[Queue]) -> list[float] | None:
        """When the requests came that were accepted and have no answer yet, oldest first; None if that is unknown."""
        if any(queue.is_unix for queue in queues):
            return None
        with self._failing_alone():
            addresses = {queue.address for queue in queues}
            found = [one for address in addresses for one in self._connections(*address, accepted=True)]
            return sorted(one.received_at for one in found if one.is_unanswered)
        return None

    def snapshots(self) -> tuple[ListenerSnapshot, ...]:
        """Sockets with one name, as with SO_REUSEPORT, add up."""
        groups: dict[str, list[Queue]] = {}
        for queue in self._ours():
            if queue.executor or monotonic() - queue.found_at >= _NEW_SECONDS:
                groups.setdefault(self._names.of(queue.listener), []).append(queue)
        return tuple(
            ListenerSnapshot(
                name,
                members=len(queues),
                queued=sum(one.listener.queued for one in queues),
                capacity=sum(one.listener.backlog for one in queues),
                oldest_queued_at=min((one.arrivals[0] for one in queues if one.arrivals), default=None),
                ports=tuple({one.listener.port for one in queues}),
                executor=max(one.executor or "" for one in queues),
            )
            for name, queues in groups.items()
        )

    @contextmanager
    def _failing_alone(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned and sys.platform == "linux":
                self._has_warned = True
                log.warning("poolwatch cannot read the queues of some listening sockets: %s", error)

    def _ours(self) -> list[Queue]:
        return [one for one in self._queues.values() if one.executor or (one.is_held and one.executor is None)]

    def _find(self, listeners: list[Listener], claims: Sequence[Claim], pids: Collection[int]) -> None:
        now = monotonic()
        are_new = any(one.inode not in self._queues for one in listeners)
        self._queues = {one.inode: self._queues.get(one.inode) or Queue(one, now) for one in listeners}
        if are_new or now - self._searched_at > _SEARCH_SECONDS:
            self._searched_at, held = now, _sockets_of({*pids, *_family_of(self._program)})
            for inode, queue in self._queues.items():
                queue.is_held = inode in held
        by_inode = {inode: claim.executor for claim in claims for inode in claim.inodes}
        by_port = {claim.port: claim.executor for claim in claims if claim.port}
        for listener in listeners:
            queue = self._queues[listener.inode]
            queue.listener = listener
            if listener.inode in by_inode:
                queue.executor = by_inode[listener.inode]
            elif queue.is_held and listener.port in by_port:
                queue.executor = by_port[listener.port]

    def _time_tcp_queues(self) -> None:
        timed = set()
        for queue in self._ours():
            if queue.is_unix:
                continue
            # A connection does not tell which socket of an SO_REUSEPORT group it waits for, so the first gets them all.
            if not queue.listener.queued or queue.address in timed:
                queue.arrivals, queue.unlisted_since = [], None
                continue
            timed.add(queue.address)
            listed = sorted(one.received_at for one in self._connections(*queue.address, accepted=False))
            # One that its client has reset keeps its place in the queue, but is no longer listed.
            queue.unlisted_since = None if listed else queue.unlisted_since or monotonic()
            queue.arrivals = [queue.unlisted_since] if queue.unlisted_since else listed

    def _connections(self, family: int, host: str, port: int, *, accepted: bool) -> list[Connection]:
        found = self._kernel.connections(family, port, accepted=accepted)
        return [one for one in found if host in (one.host, "0.0.0.0", "::")]

    def _time_unix_queues(self) -> None:
        queues = [queue for queue in self._ours() if queue.is_unix]
        waiting = self._kernel.unix_clients() if any(queue.listener.queued for queue in queues) else {}
        for queue in queues:
            clients = waiting.get(queue.listener.inode, [])
            kept = queue.arrivals[_accepted(queue.clients, clients) :][: len(clients)]
            queue.arrivals, queue.clients = kept + [monotonic()] * (len(clients) - len(kept)), clients


def _accepted(before: list[int], after: list[int]) -> int:
    """How many have left the front of a queue. Clients that have closed are all 0, and cannot be told apart."""
    closed = next((place for place, client in enumerate(after) if client), len(after))
    if closed < len(after) and after[closed] in before:
        return max(before.index(after[closed]) - closed, 0)
    return max(len(before) - closed, 0)


def _family_of(program: int) -> list[int]:
    try:
        return [program, *(child.pid for child in psutil.Process(program).children(recursive=True))]
    except psutil.Error:
        return [program]


def _sockets_of(pids: Iterable[int]) -> set[int]:
    inodes = set()
    for pid in pids:
        with suppress(OSError):  # It has ended, or is another user's.
            for descriptor in os.listdir(folder := f"/proc/{pid}/fd"):
                with suppress(FileNotFoundError):
                    if (target := os.readlink(f"{folder}/{descriptor}")).startswith("socket:["):
                        inodes.add(int(target.removeprefix("socket:[").removesuffix("]")))
    return inodes
