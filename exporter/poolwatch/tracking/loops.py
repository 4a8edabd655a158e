"""An event loop's lag: how late it runs a callback."""

import sys
from contextlib import suppress
from contextvars import Context
from time import monotonic
from typing import TYPE_CHECKING, Any

from poolwatch.model.application import EventLoopSnapshot
from poolwatch.runtime.threads import thread_id
from poolwatch.tracking.counters import Timings
from poolwatch.tracking.tracker import Tracker

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_PERIOD_SECONDS = 0.25
_OVERSLEPT_SECONDS = 1.0


class LoopTracker(Tracker[EventLoopSnapshot]):
    """A program can see a timer in its loop. So one that did not ask for it gets only a callback at each snapshot."""

    kind = EventLoopSnapshot
    _has_timer = False

    def reset(self) -> None:
        self.thread = thread_id()  # The one that last ran it, or else made it.
        self._lag = Timings()
        self._due: float | None = None
        self._seen_running_at: float | None = None

    def start_timer(self, loop: "AbstractEventLoop") -> None:
        """For a loop whose snapshots are as far apart as scrapes."""
        if not self._has_timer:
            self._has_timer, self._due = True, monotonic()
            # An empty context, so that the timer keeps no request's variables alive.
            loop.call_soon_threadsafe(self._beat, loop, None, context=Context())

    def _beat(self, loop: "AbstractEventLoop", last_run: object) -> None:
        now, self.thread = monotonic(), thread_id()
        # Each run_forever() installs a new hook object. Time between two runs of a loop is not lag.
        run = sys.get_asyncgen_hooks().firstiter
        if run is last_run and self._due:
            self._lag.add(max(now - self._due, 0.0))
        self._due = now + _PERIOD_SECONDS
        loop.call_later(_PERIOD_SECONDS, self._beat, loop, run)

    def _probe(self, loop: "AbstractEventLoop", now: float) -> None:
        before, self._seen_running_at = self._seen_running_at, now
        if self._due is None:
            # Whatever kept this thread from running, such as a call that holds the GIL, kept the loop too.
            self._due = before + _OVERSLEPT_SECONDS / 2 if before and now - before > _OVERSLEPT_SECONDS else now
            self._ask(loop, self._due)

    def _ask(self, loop: Any, due: float) -> None:
        with suppress(RuntimeError):  # It has just closed.
            loop.call_soon_threadsafe(self._answer, due, context=Context())

    def is_running(self, loop: Any) -> bool:
        return loop is not None and loop.is_running()

    def _answer(self, due: float) -> None:
        self.thread = thread_id()
        if due == self._due:
            self._lag.add(monotonic() - due)
            self._due = None

    @property
    def finished(self) -> bool:
        loop = self.pool()
        return loop is None or loop.is_closed()

    def snapshot(self, name: str) -> EventLoopSnapshot:
        loop, due, now = self.pool(), self._due, monotonic()
        is_running = self.is_running(loop)
        self.thread = getattr(loop, "_thread_id", None) or self.thread  # It may be blocked before its first answer.
        if is_running and not self._has_timer:
            self._probe(loop, now)
        elif not self._has_timer:
            self._due = self._seen_running_at = None
        blocked_since = due if is_running and due and due < now else None
        return EventLoopSnapshot(name, int(not self.finished), self._lag.read()[0], blocked_since)
