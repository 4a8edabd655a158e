"""Tells a hot row, which many transactions hold in turn, from a row that one transaction keeps. Pure.

One look cannot: either way a transaction heads a queue. So a root is named only once it is known to have held on.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from poolwatch.databases.lock_graph import find_roots
from poolwatch.databases.statements import Table
from poolwatch.model.database import DatabaseSnapshot, Locks, LockWait, RootBlocker

# A holder is to blame once it accounts for half of its queue's wait, within these bounds.
MIN_HOLD_SECONDS = 1.0
MAX_HOLD_SECONDS = 10.0
_MAX_GAP_SECONDS = 60.0  # Looks further apart are not compared.

_Key = tuple[int, int | None]  # A session and its transaction.


@dataclass(slots=True)
class _Queue:
    """The row waits on one table."""

    waiters: set[_Key] = field(default_factory=set)
    roots: set[_Key] = field(default_factory=set)
    suspects: set[_Key] = field(default_factory=set)
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class _Hold:
    since: float
    turnover: float | None  # Of its queue, if it was seen to take over from another holder.


class Turnover:
    """For one target. `patience` is for how long a holder that took over from nobody is watched before it is named."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._queues: dict[Table, _Queue] = {}
        self._holds: dict[_Key, _Hold] = {}
        self._looked_at = 0.0
        self._timeouts = 0
        self.in_doubt = False  # Whether another look would tell more: a root is new, or a queue has none.
        self.unsettled: set[_Key] = set()  # Roots that have neither held on for long enough, nor taken over.

    def judge(self, db: DatabaseSnapshot, now: float) -> DatabaseSnapshot:
        """The snapshot without the roots that may only be taking their turn, and with each hot row's turnover."""
        queues = _queues_of(db.locks)
        rates = self._rates(db, queues, now)
        self._queues, self._looked_at, self._timeouts = queues, now, db.lock_wait_timeouts or 0
        if queues or db.locks.waiters.get("row") == 0:  # A look that left the waits unread ends no hold.
            roots = set().union(*(queue.roots for queue in queues.values()))
            self._holds = {root: hold for root, hold in self._holds.items() if root in roots and root[1] is not None}
        self.in_doubt, self.unsettled = any(not queue.roots for queue in queues.values()), set()
        unproven = set()
        for table, queue in queues.items():
            for root in queue.roots:
                hold = self._holds.setdefault(root, _Hold(now, rates.get(table)))
                if not self._has_held_on(db, root[0], hold, queue, now):
                    unproven.add(root[0])
                    self.in_doubt |= hold.since == now or not hold.turnover
                    if hold.turnover:
                        rates.setdefault(table, hold.turnover)
                    else:
                        self.unsettled.add(root)
        if not (unproven or rates):
            return db
        return replace(db, locks=_without(db.locks, unproven, rates, queues))

    def _rates(self, db: DatabaseSnapshot, queues: dict[Table, _Queue], now: float) -> dict[Table, float]:
        """How many waiters a second got their row, on each table where it has changed hands since the last look."""
        elapsed, rates = now - self._looked_at, {}
        gave_up = max((db.lock_wait_timeouts or 0) - self._timeouts, 0)
        for table in queues.keys() & self._queues.keys() if elapsed <= _MAX_GAP_SECONDS else ():
            before, after = self._queues[table], queues[table]
            if elapsed > MIN_HOLD_SECONDS and 2 * len(before.waiters) < len(after.waiters):
                continue  # A brief wait a while ago was not this queue.
            if before.roots:
                has_let_go = any(_key(db.locks, root[0]) != root for root in before.roots)
            else:
                has_let_go = all(_key(db.locks, one[0]) != one for one in before.suspects)
            if has_let_go and (served := len(before.waiters - after.waiters) - gave_up) > 0:
                rates[table] = served / elapsed
        return rates

    def _has_held_on(self, db: DatabaseSnapshot, root: int, hold: _Hold, queue: _Queue, now: float) -> bool:
        session = db.sessions[root]
        # An idle session took its locks earlier. A busy one may have spent its statement in this very queue.
        idle = min(session.seconds or 0, queue.seconds) if session.state in ("idle_in_transaction", "prepared") else 0
        enough = min(max(queue.seconds / 2, MIN_HOLD_SECONDS), MAX_HOLD_SECONDS if hold.turnover else self._patience)
        return max(now - hold.since, idle - db.idle_error_seconds) >= enough


def _key(locks: Locks, session: int) -> _Key:
    transaction = locks.transactions.get(session)
    return session, transaction.id if transaction else None


def _queues_of(locks: Locks) -> dict[Table, _Queue]:
    queues: dict[Table, _Queue] = defaultdict(_Queue)
    for wait in (one for one in locks.waits if one.kind == "row"):
        queue = queues[wait.schema, wait.table]
        queue.waiters.update(_key(locks, one) for one in wait.sessions)
        queue.suspects.update(_key(locks, one) for one in wait.suspects)
        ages = (locks.transactions[one].queued_seconds for one in wait.sessions if one in locks.transactions)
        queue.seconds = max(queue.seconds, wait.oldest_seconds, *ages)
    for root in (one for one in locks.roots if one.kind == "row"):
        queues[root.schema, root.table].roots.add(_key(locks, root.session_id))
    return dict(queues)


def _without(locks: Locks, unproven: set[int], rates: dict[Table, float], queues: dict[Table, _Queue]) -> Locks:
    def stands(root: RootBlocker) -> bool:
        return root.kind != "row" or root.session_id not in unproven

    stuck = frozenset().union(*(root.waiters for root in locks.roots if stands(root)))
    waits: list[LockWait] = []
    moving: dict[Table, list[int]] = defaultdict(list)
    for wait in locks.waits:
        if wait.kind != "row":
            waits.append(wait)
        elif (wait.schema, wait.table) in rates and stuck.isdisjoint(wait.sessions):
            moving[wait.schema, wait.table] += wait.sessions
        else:
            named = tuple(one for one in wait.blockers if one not in unproven)
            waits.append(replace(wait, blockers=named, suspects=() if named else wait.suspects + wait.blockers))
    waits += (
        LockWait("row", *table, tuple(sessions), queues[table].seconds, turnover=rates[table])
        for table, sessions in moving.items()
    )
    # The collector may have withheld some roots.
    found = {(root.session_id, root.kind) for root in locks.roots}
    roots = tuple(root for root in find_roots(waits) if (root.session_id, root.kind) in found)
    return replace(locks, waits=tuple(waits), roots=roots)
