"""Sockets on which an application's servers listen."""

from dataclasses import dataclass
from typing import Annotated, Literal

from poolwatch.model.merging import JOINED, First, Most, Named, Since

# Where a server's requests wait: in the socket's backlog, which all workers share; in a queue of each worker's own,
# which its tracker follows; or in native code, where only their connections show.
Queueing = Literal["backlog", "worker", "native"]


@dataclass(frozen=True, slots=True)
class Claim:
    """What a process tells the endpoint of sockets that it accepts from. The kernel tells the rest."""

    executor: str  # Empty for poolwatch's own sockets.
    inodes: tuple[int, ...] = ()
    port: int = 0  # For sockets that native code has yet to open.
    queueing: Queueing = "worker"
    timeout: float = 0.0  # After which its master kills a busy worker, if it ever does.


@dataclass(frozen=True, slots=True)
class ListenerSnapshot(Named):
    """Named for its address. Every worker that shares the socket sees the same queue."""

    queued: Most = None  # Connections that wait to be accepted.
    capacity: Most = None
    oldest_queued_at: Since = None
    ports: Annotated[tuple[int, ...], JOINED] = ()  # Its name may have them masked.
    executor: First = ""  # The one whose queue already includes this one, if any does.
    claims: Annotated[tuple[Claim, ...], JOINED] = ()  # All that a worker publishes. No reader passes them on.
