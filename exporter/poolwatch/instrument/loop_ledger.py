"""An event loop's lag, from a timer that it runs four times a second."""

import sys
from asyncio import AbstractEventLoop
from contextvars import Context
from time import monotonic

from poolwatch.instrument.ledger import Ledger
from poolwatch.instrument.tallies import Timings
from poolwatch.model.application import EventLoopSnapshot

_PERIOD_SECONDS = 0.25


class LoopLedger(Ledger[EventLoopSnapshot]):
    def __init__(self, loop: AbstractEventLoop) -> None:
        super().__init__(loop)
        self._due = monotonic()
        # An empty context, so that the timer keeps no request's variables alive.
        loop.call_soon_threadsafe(self._beat, loop, None, context=Context())

    def clear(self) -> None:
        self._lag = Timings()

    def _beat(self, loop: AbstractEventLoop, last_run: object) -> None:
        now = monotonic()
        # Each run_forever() installs a new hook object. Time between two runs of a loop is not lag.
        run = sys.get_asyncgen_hooks().firstiter
        if run is last_run:
            self._lag.add(max(now - self._due, 0.0))
        self._due = now + _PERIOD_SECONDS
        loop.call_later(_PERIOD_SECONDS, self._beat, loop, run)

    @property
    def finished(self) -> bool:
        loop = self.pool()
        return loop is None or loop.is_closed()

    def snapshot(self, name: str) -> EventLoopSnapshot:
        loop, due = self.pool(), self._due
        blocked = loop is not None and loop.is_running() and due < monotonic()
        return EventLoopSnapshot(
            name, members=int(not self.finished), lag=self._lag.read()[0], blocked_since=due if blocked else None
        )
