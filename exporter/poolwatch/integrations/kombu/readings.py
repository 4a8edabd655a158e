"""What one look at a queue yields, and how to date messages that carry no time."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import itemgetter
from typing import Protocol

TIMEOUT_SECONDS = 3.0
_MAX_MARKS = 20_000  # A day of readings. Beyond that an age stops rising, and is still a lower bound.


@dataclass(frozen=True, slots=True)
class Reading:
    queued: int
    oldest_at: float | None = None
    age_is_lower_bound: bool = True
    has_no_other_consumer: bool = False  # False where that is unknown.
    bytes_read: int = 0


class QueueError(Exception):
    """This one queue cannot be read, though the connection is sound. The message is fit to show."""


def due_at(eta: object) -> float:
    """The Unix time in a message's `eta` header, or else 0. Celery fails a task at once if it cannot read that."""
    try:
        due = datetime.fromisoformat(str(eta))
        return due.replace(tzinfo=due.tzinfo or UTC).timestamp()
    except ValueError:
        return 0.0


class Reader(Protocol):
    """Made on the consumer's thread, without I/O, and from then on used only on poolwatch's own."""

    def read(self, queue: str) -> Reading:
        """Connects if it must."""

    def close(self) -> None:
        """Never waits for the broker."""


class Arrivals:
    """A message with N newer ones behind it was there at any reading since which at most N have arrived."""

    def __init__(self) -> None:
        self._total = 0
        self._marks: deque[tuple[int, float]] = deque(maxlen=_MAX_MARKS)  # The total at a reading, and its time.

    def record(self, now: float, size: int, arrived: int) -> None:
        """Too high a count of arrivals since the last reading makes messages look younger, which is safe."""
        self._total += arrived
        while self._marks and self._total - self._marks[0][0] >= size:
            self._marks.popleft()
        if size and (arrived or not self._marks):
            self._marks.append((self._total, now))

    def first_seen(self, newer: int) -> float:
        return self._marks[bisect_left(self._marks, self._total - newer, key=itemgetter(0))][1]
