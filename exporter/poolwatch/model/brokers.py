"""Queues of tasks in a message broker."""

from dataclasses import dataclass

from poolwatch.model.merging import AnyMember, First, Most, Named, Since


@dataclass(frozen=True, slots=True)
class BrokerQueueSnapshot(Named):
    """Every worker sees the same queue."""

    queued: Most = None  # Tasks that are due, and that no worker has taken. None while the broker cannot be read.
    oldest_queued_at: Since = None  # None, though tasks are queued, where the broker gives no way to tell.
    backlogged_since: Since = None  # Every reading since then has found tasks in it, though maybe not the same ones.
    age_is_lower_bound: AnyMember = False  # Its messages carry no time.
    executor: First = ""  # The one that takes from it.
    failure: First = ""  # Why the broker cannot be read, in words that hold no address or password.
