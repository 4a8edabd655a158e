"""Chooses the reads of transactions and row waits that the server can bear, with its queues as long as they are.

The server's count of row waiters is free but fuzzy. So it only decides what is safe to read, and a read outranks it.
"""

from collections import defaultdict
from typing import NamedTuple

from poolwatch.databases.collecting import Collectors
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.innodb import MAX_ROW_WAITERS, InnoDB, Transactions, read_transaction_events
from poolwatch.databases.mysql.innodb_status import read_lockers
from poolwatch.databases.mysql.row_queues import Locker, Row, RowQueues, row_queues
from poolwatch.databases.mysql.summary import SessionSummary

MAX_STATUS_WAITERS = 1200  # About as many as InnoDB's status report has room for.


class Reading(NamedTuple):
    transactions: Transactions | None
    queues: RowQueues
    waiters: int | None


class RowLocks:
    """For one target."""

    def __init__(self, collectors: Collectors) -> None:
        self._run = collectors.run
        self._innodb = InnoDB()
        self._holders: dict[Row, set[Locker]] = {}  # As of the last time that the queues were short enough to tell.

    def read(self, connection: Connection, can: Capabilities, summary: SessionSummary, counted: int | None) -> Reading:
        busy = summary.may_wait_for_rows(but=connection.session_id)
        estimate = busy if counted is None else min(counted, busy)
        if can.process and (estimate <= MAX_ROW_WAITERS or can.long_row_queues):
            reading = self._from_tables(connection, can, summary, estimate)
        else:
            reading = self._without_tables(connection, can, summary, estimate)
        if reading.waiters is None and counted is not None:
            return reading._replace(waiters=max(estimate, reading.queues.waiters))
        return reading

    def _from_tables(
        self, connection: Connection, can: Capabilities, summary: SessionSummary, estimate: int
    ) -> Reading:
        if estimate:
            self._innodb.wait_until_fresh()
        costly = not can.long_row_queues  # There, a slow read stops no writer, and a rest would only hide the root.
        transactions = self._run("transactions", lambda: self._innodb.transactions(connection), costly=costly)
        waiters = transactions.waiting if transactions else None

        def read(source: str) -> RowQueues:
            queues = self._listed(connection, source, summary) if waiters or estimate else RowQueues()
            # Either the count has drifted, or another monitor's fast polling keeps the tables stale.
            if 2 * queues.waiters < estimate <= MAX_STATUS_WAITERS:
                reported = self._reported(connection, summary)
                return reported if reported.waiters > 2 * queues.waiters else queues
            return queues

        source = can.row_locks
        queues = self._run("row_locks", lambda: read(source), costly=costly) if source else None
        return Reading(transactions, queues, queues.waiters) if queues else Reading(transactions, RowQueues(), waiters)

    def _without_tables(
        self, connection: Connection, can: Capabilities, summary: SessionSummary, estimate: int
    ) -> Reading:
        def too_many(limit: int) -> str:
            reason = f"{estimate} sessions wait for rows; above {limit} this read would stall writes"
            return reason if estimate > limit else ""

        transactions = queues = None
        if can.transaction_events:
            transactions = self._run("transactions", lambda: read_transaction_events(connection, summary), costly=True)
        elif can.process:
            self._run("transactions", lambda: None, skip=too_many(MAX_ROW_WAITERS))
        if can.process:
            self._run("row_locks", lambda: None, skip=too_many(MAX_ROW_WAITERS))
            skip = too_many(MAX_STATUS_WAITERS)
            queues = self._run("innodb_status", lambda: self._reported(connection, summary), costly=True, skip=skip)
        return Reading(transactions, queues or RowQueues(), None)

    def _listed(self, connection: Connection, source: str, summary: SessionSummary) -> RowQueues:
        lockers, blockers = self._innodb.lockers(connection, source, summary)
        self._holders = defaultdict(set)
        for waiter, ahead in blockers.items():
            if waiter.wants:
                holders = (one for one in ahead if one.transaction and one.wants != waiter.wants)
                self._holders[waiter.wants].update(Locker(one.transaction, one.session) for one in holders)
        return row_queues(lockers, blockers)

    def _reported(self, connection: Connection, summary: SessionSummary) -> RowQueues:
        """A transaction keeps its locks until it ends, so one that held a row and is still open holds it now."""
        lockers = read_lockers(connection, summary)
        still_open = {Locker(one.transaction, one.session) for one in lockers}
        holders = {row: remembered & still_open for row, remembered in self._holders.items()}
        return row_queues(lockers, {one: holders[one.wants] for one in lockers if one.wants in holders})
