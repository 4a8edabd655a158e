"""Telling the endpoint whose each listening socket is. It reads their queues itself, from outside."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from poolwatch.model.listeners import Claim, ListenerSnapshot, Queueing
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.registry import process_registry
from poolwatch.tracking.tracker import Tracker


class _ClaimTracker(Tracker[ListenerSnapshot]):
    kind = ListenerSnapshot

    def __init__(self, owner: object, read: Callable[[], Claim | None]) -> None:
        super().__init__(owner)
        self._read = read
        process_registry().add(self, "claims")

    def reset(self) -> None:
        """It counts nothing."""

    def snapshot(self, name: str) -> ListenerSnapshot:
        claim = self._read()
        return ListenerSnapshot(name, 1, claims=(claim,)) if claim else ListenerSnapshot(name)


def _inodes(descriptors: Iterable[int]) -> tuple[int, ...]:
    found = []
    for descriptor in descriptors:
        with suppress(OSError):  # It has been closed.
            found.append(os.fstat(descriptor).st_ino)
    return tuple(found)


def claim_sockets(
    executor: Tracker[Any], descriptors: Iterable[int], queueing: Queueing, *, port: int = 0, timeout: float = 0.0
) -> None:
    """Have their backlog counted as the executor's queue."""
    pid, inodes = os.getpid(), _inodes(descriptors)

    def read() -> Claim | None:
        # A child that a request forks accepts nothing.
        return Claim(executor.name, inodes, port, queueing, timeout) if os.getpid() == pid else None

    _ClaimTracker(executor.pool(), read)
    if PROCESS.publisher:
        PROCESS.publisher.publish()  # Its very first request may take the GIL for good.


def claim_own_sockets() -> None:
    """Keep those of `poolwatch.serve` from being taken for the program's."""

    def read() -> Claim | None:
        inodes = _inodes(listener.fileno() for listener in PROCESS.listeners.copy())
        return Claim("", inodes) if inodes else None

    _ClaimTracker(PROCESS, read)
