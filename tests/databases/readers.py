"""Reading real servers, with a bare collector or as the exporter does."""

import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

from poolwatch.config.targets import parse_db
from poolwatch.databases.engine import collector_for
from poolwatch.databases.poller import Poller
from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from tests.servers.processes import wait_until


class Reader:
    """A collector on one connection. Unlike a Poller, it lets errors through."""

    def __init__(self, target):
        collector = collector_for(target)
        self.connection = collector.connect()
        self.close = self.connection.close
        for name in ("snapshot", "task_table", "cancel", "right_to_cancel"):
            setattr(self, name, partial(getattr(collector, name), self.connection))


@contextmanager
def watching(*urls):
    """Gives a function that reads these targets in detail, as the exporter does, and diagnoses them."""
    with ExitStack() as stack:
        pollers = [stack.enter_context(closing(Poller(parse_db(url)))) for url in urls]

        def look():
            snapshots, now = [poller.collect(detail=True) for poller in pollers], Reading(time.monotonic())
            found = diagnose(Observation([now], DatabaseReading(snapshots, now, now.at)))
            return Look(snapshots, [one for one in found if one.is_trouble])

        yield look


@dataclass(frozen=True)
class Look:
    snapshots: list
    troubles: list

    @property
    def kinds(self):
        return [one.kind for one in self.troubles]


def look_until(look, *kinds):
    """The first look that finds exactly these troubles, the cause first."""

    def found():
        seen = look()
        assert seen.kinds == list(kinds), seen.troubles or seen.snapshots
        return seen

    return wait_until(found, interval=0.2, ignoring=AssertionError)
