"""Open transactions and row-lock waits, from InnoDB's tables.

Listing every wait stops all writes, for a time that grows with the square of the waiters on one row, and no
statement timeout cuts it short. Before MySQL 8.4, and on MariaDB, so does listing the transactions.
data_locks and the sys views stall with a single waiter if many locks are held, and are never read.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from poolwatch.databases.mysql.activity import PICOSECONDS
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.row_queues import Locker, Row
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import listed, numbers, text
from poolwatch.databases.statements import Table, tables_in
from poolwatch.model.database import PREPARED

MAX_ROW_WAITERS = 150  # The longest queue whose every wait may be listed.
MAX_LOOKUPS = 30  # Of one waiter's blockers each, where the queues are longer.
# The server refreshes these tables only once nobody has read them for 100 ms.
CACHE_SECONDS = 0.12

# The times are in the system's zone, as is this session.
_TRANSACTIONS = """
    SELECT GROUP_CONCAT(
        trx_mysql_thread_id, ',', UNIX_TIMESTAMP() - UNIX_TIMESTAMP(trx_started), ',', trx_rows_modified),
        COUNT(trx_requested_lock_id)
    FROM information_schema.INNODB_TRX WHERE trx_mysql_thread_id <> 0 OR trx_state = 'RUNNING' AND trx_weight > 0"""
_TRANSACTION_EVENTS = """SELECT GROUP_CONCAT(THREAD_ID, ',', TIMER_WAIT)
    FROM performance_schema.events_transactions_current WHERE STATE = 'ACTIVE'"""
_LOCKING = """
    SELECT trx_id, trx_mysql_thread_id, trx_requested_lock_id, UNIX_TIMESTAMP() - UNIX_TIMESTAMP(trx_wait_started),
        trx_operation_state <=> 'inserting'
    FROM information_schema.INNODB_TRX WHERE trx_lock_structs > 0 ORDER BY trx_wait_started, trx_id"""
# By transaction, since BLOCKING_THREAD_ID names the waiter itself when the row was newly inserted.
_BLOCKERS = {
    "data_lock_waits": """SELECT REQUESTING_ENGINE_LOCK_ID, GROUP_CONCAT(DISTINCT BLOCKING_ENGINE_TRANSACTION_ID)
        FROM performance_schema.data_lock_waits GROUP BY 1""",
    "innodb_lock_waits": """SELECT requested_lock_id, GROUP_CONCAT(DISTINCT blocking_trx_id)
        FROM information_schema.INNODB_LOCK_WAITS GROUP BY 1""",
}
_BLOCKERS_OF_ONE = """SELECT GROUP_CONCAT(DISTINCT BLOCKING_ENGINE_TRANSACTION_ID)
    FROM performance_schema.data_lock_waits WHERE ENGINE = 'INNODB' AND REQUESTING_ENGINE_LOCK_ID = %s"""
_LOCKED_TABLES = "SELECT lock_id, CAST(lock_table AS BINARY) FROM information_schema.INNODB_LOCKS"
_TABLESPACES = """SELECT SPACE, CAST(NAME AS BINARY) FROM information_schema.INNODB_TABLESPACES_BRIEF
    WHERE SPACE_TYPE = 'Single' AND SPACE IN ({})"""
_ROW_IN_LOCK_ID = {
    "data_lock_waits": re.compile(r":(\d+):(\d+):(\d+):\d+\Z"),
    "innodb_lock_waits": re.compile(r":(\d+):(\d+):(\d+)\Z"),
}
_UNKNOWN = ("", "")

Blockers = dict[Locker, list[Locker]]  # By waiter.


@dataclass(frozen=True, slots=True)
class Transactions:
    seconds: dict[int, float]  # By session. PREPARED has the oldest of those.
    prepared: int | None  # None if they cannot be seen.
    rows_changed: dict[int, int]  # By session.
    waiting: int | None = None  # For rows.


class InnoDB:
    def __init__(self) -> None:
        self._refreshes_at = 0.0
        self._last: Transactions | None = None

    def wait_until_fresh(self) -> None:
        time.sleep(max(self._refreshes_at - time.monotonic(), 0))

    def transactions(self, connection: Connection) -> Transactions:
        if self._last and time.monotonic() < self._refreshes_at:
            return self._last  # To read again would give the same rows, and put off their refresh.
        ((joined, waiting),) = self._query(connection, _TRANSACTIONS)
        figures = numbers(joined)
        sessions = figures[::3]
        ages = {session: max(age, 0.0) for session, age in sorted(zip(sessions, figures[1::3], strict=True))}
        rows_changed = dict(zip(sessions, figures[2::3], strict=True))
        self._last = Transactions(ages, sessions.count(PREPARED), rows_changed, waiting)
        return self._last

    def lockers(self, connection: Connection, source: str, summary: SessionSummary) -> tuple[list[Locker], Blockers]:
        rows = [row for row in self._query(connection, _LOCKING) if row[1] == PREPARED or row[1] in summary.group_of]
        wanted = {lock: _row_in(lock, source) for _, _, lock, _, _ in rows if lock}
        tables = self._tables(connection, source, wanted)
        lockers, lock_of = [], {}
        queues = defaultdict(list)  # An insert waits for the gap before a row, which may have another holder.
        for transaction, session, lock, seconds, inserts in rows:
            one = Locker(int(transaction), session)
            if lock:
                one = Locker(one.transaction, session, wanted[lock], max(seconds or 0, 0), tables.get(lock, _UNKNOWN))
                lock_of[one] = lock
                queues[one.wants, inserts].append(one)
            lockers.append(one)

        owners = defaultdict(list)
        for one in lockers:
            owners[one.transaction].append(one)
        if source == "data_lock_waits" and _pairs(lock_of) > MAX_ROW_WAITERS**2:
            ahead = _look_up_heads(connection, queues.values(), lock_of)
        else:
            by_lock = dict(self._query(connection, _BLOCKERS[source]))
            ahead = {one: numbers(by_lock.get(lock)) for one, lock in lock_of.items()}
        # The waits were read after the transactions. One that waits for nobody has got its row in between.
        served = {one for one, transactions in ahead.items() if not transactions}
        blockers = {one: _holders(one, transactions, owners, served) for one, transactions in ahead.items()}
        lockers = [Locker(one.transaction, one.session) if one in served else one for one in lockers]
        # One that waits here, yet was idle a moment ago, is either stale or brand new. It is neither waiter nor holder.
        doubtful = {one for one in lock_of if summary.is_idle(one.session)} - served
        blockers = {one: [other for other in held if other not in doubtful] for one, held in blockers.items()}
        return [one for one in lockers if one not in doubtful], blockers

    def _tables(self, connection: Connection, source: str, locks: dict[str, Row]) -> dict[str, Table]:
        if source == "innodb_lock_waits":
            named = (
                (lock, tables_in(f"FROM {text(name)}", "")) for lock, name in self._query(connection, _LOCKED_TABLES)
            )
            return {lock: tables[0] for lock, tables in named if tables}
        # Only data_locks names the table, but a lock's id holds its tablespace, which by default is one table's.
        spaces = {lock: row[0] for lock, row in locks.items() if row}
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


def _row_in(lock: str, source: str) -> Row:
    match = _ROW_IN_LOCK_ID[source].search(lock)
    return tuple(map(int, match.groups())) if match else ()


def _pairs(waiters: Iterable[Locker]) -> int:
    """What it costs to list every wait."""
    return sum(length**2 for length in Counter(one.wants for one in waiters).values())


def _look_up_heads(
    connection: Connection, queues: Iterable[list[Locker]], lock_of: dict[Locker, str]
) -> dict[Locker, list[int]]:
    """Whoever stops the head of a queue stops all of it. The longest queues come first, while the lookups last."""
    ahead: dict[Locker, list[int]] = {}
    lookups = iter(range(MAX_LOOKUPS))
    for queue in sorted(queues, key=len, reverse=True):
        # Waits are timed in whole seconds, so the oldest may not be the head, and may name only others that wait.
        unasked = {one.transaction: one for one in queue}
        head: Locker | None = queue[0]
        while head and next(lookups, None) is not None:
            del unasked[head.transaction]
            ahead[head] = found = numbers(connection.query(_BLOCKERS_OF_ONE, [lock_of[head]])[0][0])
            still_queued = {*unasked, *(one.transaction for one in queue if ahead.get(one))}
            if holders := [one for one in found if one not in still_queued]:
                ahead |= dict.fromkeys(unasked.values(), holders)
                break
            head = next((one for one in unasked.values() if not found or one.transaction in found), None)
    return ahead


def _holders(waiter: Locker, ahead: list[int], owners: dict[int, list[Locker]], served: set[Locker]) -> list[Locker]:
    """Of those ahead of it, the ones that do not queue for the same row, if there are any."""

    def holds(one: Locker) -> bool:
        return one in served or not waiter.wants or one.wants != waiter.wants

    if ahead == [0]:  # Any of MariaDB's read-only transactions.
        suspects = [one for one in owners.get(0, ()) if holds(one) and one != waiter]
        return suspects if len(suspects) == 1 else []
    known = [one for transaction in ahead if transaction for one in owners.get(transaction, ()) if one != waiter]
    return list(filter(holds, known)) or known


def read_transaction_events(connection: Connection, summary: SessionSummary) -> Transactions:
    """Slower than InnoDB's list on a calm server, but it stops nobody however many wait."""
    figures = numbers(connection.query(_TRANSACTION_EVENTS)[0][0])
    sessions = map(summary.id_of_thread.get, figures[::2])
    ages = {session: age / PICOSECONDS for session, age in zip(sessions, figures[1::2], strict=True) if session}
    return Transactions(ages, None, {})
