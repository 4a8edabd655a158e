"""Runs a snapshot's reads so that each fails alone, and a costly one spares the server."""

import logging
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import TypeVar

from poolwatch.databases.engine import QueryError, UnreachableError
from poolwatch.model.database import CollectorRun

T = TypeVar("T")

SLOW_READ_SECONDS = 0.25
REST_PER_SECOND_READ = 20  # So a read that is always slow keeps the server busy for a twentieth of the time.
LONGEST_REST_SECONDS = 60.0
LATE_SECONDS = 2.0  # A snapshot that has taken this long goes out without what it can do without.

_log = logging.getLogger(__name__)


class Collectors:
    """One per target: it remembers which reads were slow, and which failures it has logged."""

    def __init__(self, target: str) -> None:
        self._target = target
        self.answered_at = -inf  # When a read last ended in an answer.
        self._runs: dict[str, CollectorRun] = {}
        self._rest_until: dict[str, float] = {}
        self._failures: dict[str, str] = {}

    def run(self, name: str, read: Callable[[], T], *, costly: bool = False, skip: str = "") -> T | None:
        """The read's result, or None if it failed or was left out. UnreachableError passes through.

        `skip` is a reason not to read now. A `costly` read also rests after a slow run.
        """
        started = monotonic()
        if not skip and started < self._rest_until.get(name, started):
            skip = f"its last read was slow; the next is in {self._rest_until[name] - started:.0f} s"
        if skip:
            self._runs[name] = CollectorRun(name, success=True, seconds=0.0, skipped=True, detail=skip)
            return None
        result, failure = None, ""
        try:
            result = read()
        except UnreachableError:
            raise
        except QueryError as error:
            failure = str(error)
        except Exception as error:  # A server that answers in an unforeseen shape must not cost the other collectors.
            failure = f"unexpected answer ({type(error).__name__})"
            _log.debug("%s: collector %s", self._target, name, exc_info=True)
        self.answered_at = monotonic()
        seconds = self.answered_at - started
        if costly and seconds > SLOW_READ_SECONDS:
            self._rest_until[name] = monotonic() + min(seconds * REST_PER_SECOND_READ, LONGEST_REST_SECONDS)
        if failure and failure != self._failures.get(name):
            _log.warning("%s: collector %s failed: %s", self._target, name, failure)
        self._failures[name] = failure
        self._runs[name] = CollectorRun(name, success=not failure, seconds=seconds, detail=failure)
        return result

    def if_late(self) -> str:
        """A reason to skip a read that counts and roots do not need, lest the whole snapshot miss its scrape."""
        spent = sum(run.seconds for run in self._runs.values())
        return f"the reads before it took {spent:.1f} s" if spent > LATE_SECONDS else ""

    def finish(self) -> tuple[CollectorRun, ...]:
        """The runs since the last call."""
        runs, self._runs = self._runs, {}
        return tuple(runs.values())
