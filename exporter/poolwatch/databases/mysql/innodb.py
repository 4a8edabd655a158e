"""Open transactions and row-lock waits.

Filling InnoDB's tables stops every write, for a time that grows with the square of the waiters on one row, and
no statement timeout cuts it short. So they are read only while the server's free count of waiters is low.
data_locks and the sys views stall with a single waiter if many locks are held, and are never read.
"""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poolwatch.databases.mysql.activity import PICOSECONDS
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import listed, numbers, table_label, text
from poolwatch.databases.statements import Table, tables_in
from poolwatch.model.database import PREPARED, LockWait

MAX_ROW_WAITERS = 150
# The server refreshes these tables only once nobody has read them for 100 ms.
CACHE_SECONDS = 0.12

# The times are in the system's zone, as is this session.
_TRANSACTIONS = """
    SELECT GROUP_CONCAT(
        trx_mysql_thread_id, ',', UNIX_TIMESTAMP() - UNIX_TIMESTAMP(trx_started), ',', trx_rows_modified)
    FROM information_schema.INNODB_TRX WHERE trx_mysql_thread_id <> 0 OR trx_state = 'RUNNING' AND trx_weight > 0"""
_TRANSACTION_EVENTS = """SELECT GROUP_CONCAT(THREAD_ID, ',', TIMER_WAIT)
    FROM performance_schema.events_transactions_current WHERE STATE = 'ACTIVE'"""
_LOCKING = """
    SELECT trx_id, trx_mysql_thread_id, trx_requested_lock_id, UNIX_TIMESTAMP() - UNIX_TIMESTAMP(trx_wait_started)
    FROM information_schema.INNODB_TRX WHERE trx_lock_structs > 0"""
# By transaction, since BLOCKING_THREAD_ID names the waiter itself when the row was newly inserted.
_BLOCKERS = {
    "data_lock_waits": """SELECT REQUESTING_ENGINE_LOCK_ID, GROUP_CONCAT(DISTINCT BLOCKING_ENGINE_TRANSACTION_ID)
        FROM performance_schema.data_lock_waits GROUP BY 1""",
    "innodb_lock_waits": """SELECT requested_lock_id, GROUP_CONCAT(DISTINCT blocking_trx_id)
        FROM information_schema.INNODB_LOCK_WAITS GROUP BY 1""",
}
_LOCKED_TABLES = "SELECT lock_id, CAST(lock_table AS BINARY) FROM information_schema.INNODB_LOCKS"
_TABLESPACES = """SELECT SPACE, CAST(NAME AS BINARY) FROM information_schema.INNODB_TABLESPACES_BRIEF
    WHERE SPACE_TYPE = 'Single' AND SPACE IN ({})"""
_RECORD_LOCK_ID = re.compile(r":(?P<space>\d+):\d+:\d+:\d+\Z")
_UNKNOWN = ("", "")


@dataclass(frozen=True, slots=True)
class Transactions:
    seconds: dict[int, float]  # By session. PREPARED has the oldest of those.
    prepared: int | None  # None if they cannot be seen.
    rows_changed: dict[int, int]  # By session.


class InnoDB:
    def __init__(self) -> None:
        self._refreshes_at = 0.0
        self._last: Transactions | None = None

    def wait_until_fresh(self) -> None:
        time.sleep(max(self._refreshes_at - time.monotonic(), 0))

    def transactions(self, connection: Connection) -> Transactions:
        if self._last and time.monotonic() < self._refreshes_at:
            return self._last  # To read again would give the same rows, and put off their refresh.
        figures = numbers(self._query(connection, _TRANSACTIONS)[0][0])
        sessions = figures[::3]
        ages = {session: max(age, 0.0) for session, age in sorted(zip(sessions, figures[1::3], strict=True))}
        self._last = Transactions(ages, sessions.count(PREPARED), dict(zip(sessions, figures[2::3], strict=True)))
        return self._last

    def row_waits(self, connection: Connection, source: str, summary: SessionSummary) -> list[LockWait]:
        locking = self._query(connection, _LOCKING)
        blocking = {lock: numbers(ids) for lock, ids in self._query(connection, _BLOCKERS[source])}
        owners = defaultdict(list)
        for transaction, session, wanted, _ in locking:
            if session == PREPARED or session in summary.group_of:
                owners[int(transaction)].append((session, wanted))
        # Another monitor's fast polling can keep the tables stale, and a session that is idle now waits for nothing.
        waiting = [row for row in locking if row[2] and (group := summary.group_of.get(row[1])) and not group.idle]
        tables = self._tables(connection, source, [wanted for _, _, wanted, _ in waiting])
        waits = []
        for _, session, wanted, seconds in waiting:
            ahead = blocking.get(wanted, [])
            blockers = {owner for transaction in ahead if transaction for owner, _ in owners[transaction]}
            if ahead == [0]:
                # MariaDB numbers every read-only transaction 0. One that queues for this same row does not hold it.
                row = wanted.partition(":")[2]
                suspects = {owner for owner, wants in owners[0] if (wants or "").partition(":")[2] != row}
                blockers = suspects if len(suspects) == 1 else set()
            schema, table = tables.get(wanted, _UNKNOWN)
            behind = tuple(sorted(blockers - {session}))
            waits.append(LockWait("row", schema, table_label(table), (session,), max(seconds or 0, 0), behind))
        return waits

    def _tables(self, connection: Connection, source: str, locks: list[str]) -> dict[str, Table]:
        if source == "innodb_lock_waits":
            named = (
                (lock, tables_in(f"FROM {text(name)}", "")) for lock, name in self._query(connection, _LOCKED_TABLES)
            )
            return {lock: tables[0] for lock, tables in named if tables}
        # Only data_locks names the table, but a lock's id holds its tablespace, which by default is one table's.
        spaces = {lock: int(match["space"]) for lock in locks if (match := _RECORD_LOCK_ID.search(lock))}
        names = {}
        for space, name in connection.query(_TABLESPACES.format(listed(set(spaces.values())))) if spaces else ():
            schema, _, table = text(name).partition("/")
            names[int(space)] = schema, re.split("#[pP]#", table)[0]
        return {lock: names.get(space, _UNKNOWN) for lock, space in spaces.items()}

    def _query(self, connection: Connection, sql: str) -> Sequence[tuple[Any, ...]]:
        try:
            return connection.query(sql)
        finally:
            self._refreshes_at = time.monotonic() + CACHE_SECONDS


def read_transaction_events(connection: Connection, summary: SessionSummary) -> Transactions:
    """Slower than InnoDB's list on a calm server, but it stops nobody however many wait."""
    figures = numbers(connection.query(_TRANSACTION_EVENTS)[0][0])
    sessions = map(summary.id_of_thread.get, figures[::2])
    ages = {session: age / PICOSECONDS for session, age in zip(sessions, figures[1::2], strict=True) if session}
    return Transactions(ages, None, {})
