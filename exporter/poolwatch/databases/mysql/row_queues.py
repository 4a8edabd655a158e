"""Transactions that wait for rows, whichever of InnoDB's reports they were read from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from poolwatch.databases.mysql.values import table_label
from poolwatch.databases.statements import Table
from poolwatch.model.database import LockWait, Transaction

Row = tuple[int, ...]  # Its tablespace, page and place in the page. Empty for a lock on a whole table.


class Locker(NamedTuple):
    """A transaction that holds or wants locks."""

    transaction: int  # MariaDB numbers every read-only one 0.
    session: int
    wants: Row | None = None
    seconds: float = 0.0  # For how long it has waited.
    table: Table = ("", "")


@dataclass(frozen=True, slots=True)
class RowQueues:
    waits: Sequence[LockWait] = ()
    transactions: Mapping[int, Transaction] = field(default_factory=dict)

    @property
    def waiters(self) -> int:
        return sum(len(wait.sessions) for wait in self.waits)


def row_queues(lockers: Sequence[Locker], blockers: Mapping[Locker, Iterable[Locker]]) -> RowQueues:
    """Behind a blocker that is unknown, every transaction that holds a lock and waits for none is a suspect."""
    groups = defaultdict(list)
    for waiter in (one for one in lockers if one.wants is not None):
        groups[waiter.table, tuple(sorted({one.session for one in blockers.get(waiter, ())}))].append(waiter)
    holders = tuple(one.session for one in lockers if one.wants is None)
    waits = []
    for ((schema, table), behind), waiters in groups.items():
        sessions, oldest = tuple(one.session for one in waiters), max(one.seconds for one in waiters)
        waits.append(LockWait("row", schema, table_label(table), sessions, oldest, behind, () if behind else holders))
    return RowQueues(waits, {one.session: Transaction(one.transaction, one.seconds) for one in lockers})
