"""The books of one operation: a route, or a type of task."""

from time import monotonic

from poolwatch.instrument.ledger import Ledger
from poolwatch.instrument.repeats import Repeats
from poolwatch.instrument.spans import Spans
from poolwatch.model.application import OperationSnapshot


class OperationLedger(Ledger[OperationSnapshot]):
    def clear(self) -> None:
        self.runs = Spans()
        self.repeats = Repeats()

    def snapshot(self, name: str) -> OperationSnapshot:
        duration, finished = self.runs.timings.read()
        return OperationSnapshot(
            name,
            members=1,
            duration=duration,
            finished=finished,
            in_progress=len(self.runs.since),
            oldest_at=self.runs.oldest(),
            repeats=self.repeats.top(monotonic()),
        )
