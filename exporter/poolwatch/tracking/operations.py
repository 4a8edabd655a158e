"""The runs of one operation: a route, or a type of task."""

from time import monotonic

from poolwatch.model.application import OperationSnapshot
from poolwatch.tracking.counters import Tally
from poolwatch.tracking.in_flight import InFlight
from poolwatch.tracking.repeats import Repeats
from poolwatch.tracking.tracker import Tracker


class OperationTracker(Tracker[OperationSnapshot]):
    kind = OperationSnapshot

    def reset(self) -> None:
        self.runs = InFlight()
        self.repeats = Repeats()
        self.errors = Tally()
        self.starved_by = Tally()

    def snapshot(self, name: str) -> OperationSnapshot:
        duration, finished = self.runs.timings.read()
        return OperationSnapshot(
            name,
            members=1,
            duration=duration,
            finished=finished,
            errors=self.errors.read(),
            starved_by=self.starved_by.read(),
            in_progress=len(self.runs.since),
            oldest_at=self.runs.oldest(),
            repeats=self.repeats.top(monotonic()),
        )
