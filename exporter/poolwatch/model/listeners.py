"""Sockets on which an application's servers listen."""

from dataclasses import dataclass

from poolwatch.model.merging import First, Most, Named, Since


@dataclass(frozen=True, slots=True)
class ListenerSnapshot(Named):
    """Named for its address. Every worker that shares the socket sees the same queue."""

    queued: Most = None  # Connections that wait to be accepted.
    capacity: Most = None
    oldest_queued_at: Since = None
    executor: First = ""  # The one whose queue already includes this one, if any does.
