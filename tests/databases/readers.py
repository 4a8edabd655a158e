"""A collector on one connection. Unlike a Poller, it lets errors through."""

from functools import partial

from poolwatch.databases.engine import collector_for


class Reader:
    def __init__(self, target):
        collector = collector_for(target)
        self.connection = collector.connect()
        self.close = self.connection.close
        for name in ("snapshot", "task_table", "cancel", "right_to_cancel"):
            setattr(self, name, partial(getattr(collector, name), self.connection))
