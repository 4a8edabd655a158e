"""Waits, from one read of pg_locks."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

from poolwatch.databases.postgresql.connection import Connection
from poolwatch.databases.postgresql.lock_queues import MODES, Request, group_by_blockers
from poolwatch.databases.statements import Table
from poolwatch.model.database import PREPARED, LockKind, LockWait

Relation = tuple[int, int]  # The oids of its database and of itself.

KINDS: tuple[LockKind, ...] = ("metadata", "row", "table", "user")
# The rest, such as "extend" and "page", guard a table's storage.
_KINDS_BY_TYPE: dict[str, LockKind] = {
    **dict.fromkeys(("relation", "object", "virtualxid"), "metadata"),
    **dict.fromkeys(("tuple", "transactionid", "spectoken", "applytransaction"), "row"),
    **dict.fromkeys(("advisory", "userlock"), "user"),
}
_ON_TRANSACTIONS = ("transactionid", "virtualxid", "spectoken")
_STOPS_WRITERS = MODES.index("ShareLock")

# Each lock that someone waits for, which is never one on the fast path, and the rows that waiters have claimed.
# Every writer holds a lock on its own transaction, so those come as one row.
_LOCKS = f"""
SELECT locktype, database, relation, place, awaited, mode, pids, transactions, since FROM (
    SELECT locktype, database, relation, concat(page, ':', tuple, ':', classid, ':', objid, ':', objsubid) AS place,
        CASE WHEN NOT granted THEN coalesce(transactionid::text, virtualxid) END AS awaited, mode, granted,
        array_agg(coalesce(pid, {PREPARED})) AS pids,
        string_agg(coalesce(transactionid::text, virtualxid), ' ') FILTER (WHERE granted) AS transactions,
        array_agg(coalesce(date_part('epoch', waitstart - now()), 0)) FILTER (WHERE NOT granted) AS since,
        bool_or(NOT granted) OVER (PARTITION BY locktype, database, relation, page, tuple, classid, objid, objsubid)
            AS is_contested
    FROM pg_locks WHERE NOT fastpath AND mode <> 'SIReadLock'
    GROUP BY locktype, database, relation, page, tuple, classid, objid, objsubid, awaited, mode, granted
) AS locks WHERE is_contested OR locktype = 'tuple' ORDER BY granted
"""
# A change to a table keeps its lock until the transaction ends.
_WORK = """
SELECT database, relation, array_agg(pid) FROM pg_locks
WHERE granted AND locktype IN ('relation', 'object') AND mode NOT IN ('AccessShareLock', 'SIReadLock')
    AND pid = ANY ('{{{pids}}}')
GROUP BY database, relation
"""


class _Object(NamedTuple):
    type: str
    relation: Relation | None
    place: str
    transaction: str | None


@dataclass(slots=True)
class _Queue:
    holders: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    requests: list[Request] = field(default_factory=list)


class LockTable:
    """A parallel worker's locks count as its leader's."""

    def __init__(self, connection: Connection, leaders: Mapping[int, int]) -> None:
        self.waiting: set[int] = set()
        self.wants_strong_lock: set[int] = set()
        self._wants_transaction: set[int] = set()
        self.holds_no_work: set[int] = set()  # Of those that want a strong lock.
        self._writes_to: defaultdict[int, set[Relation]] = defaultdict(set)
        self._row_in: dict[int, Relation] = {}
        self._queues: defaultdict[_Object, _Queue] = defaultdict(_Queue)
        # Requests come first, so that of the held locks only those that matter are kept.
        for lock_type, database, oid, place, awaited, mode, pids, held, since in connection.query(_LOCKS):
            sessions = [leaders.get(pid, pid) for pid in pids] if leaders else pids
            lock = _Object(lock_type, (database, oid) if oid else None, place, awaited)
            if since:
                self._note_requests(lock, MODES.index(mode), sessions, since)
            elif held:
                holders = dict(zip(held.split(), sessions, strict=True))
                for wanted, queue in self._queues.items():
                    if wanted.transaction in holders and wanted[:3] == lock[:3]:
                        queue.holders[MODES.index(mode)].add(holders[wanted.transaction])
            elif lock in self._queues:
                self._queues[lock].holders[MODES.index(mode)].update(sessions)
            if lock_type == "tuple" and lock.relation and not since:
                self._row_in |= dict.fromkeys(self._wants_transaction.intersection(sessions), lock.relation)
        self._read_work(connection, self.wants_strong_lock)
        self._groups = [
            (lock, blockers, requests)
            for lock, queue in self._queues.items()
            for blockers, requests in group_by_blockers(queue.holders, queue.requests).items()
        ]
        self.blockers: set[int] = set().union(*(blockers for _, blockers, _ in self._groups))

    def _note_requests(self, lock: _Object, mode: int, sessions: Sequence[int], since: Sequence[float]) -> None:
        starts = dict(zip(sessions, since, strict=True))
        for session in self.waiting.intersection(starts):  # Its workers wait for different locks.
            del starts[session]
        if starts:
            self._queues[lock].requests += zip(starts.values(), starts, repeat(mode))
        self.waiting.update(starts)
        if lock.type in _ON_TRANSACTIONS:
            self._wants_transaction.update(starts)
        elif lock.type == "relation" and mode >= _STOPS_WRITERS:
            self.wants_strong_lock.update(starts)

    def _read_work(self, connection: Connection, ddl: set[int]) -> None:
        """A wait for a transaction names no table, and a waiting DDL may have writes behind it."""
        unplaced = self._wants_transaction - self._row_in.keys()
        self.holds_no_work = set(ddl)
        if asked := ",".join(map(str, unplaced | ddl)):
            for database, oid, sessions in connection.query(_WORK.format(pids=asked)):
                self.holds_no_work.difference_update(sessions)
                for session in unplaced.intersection(sessions) if oid else ():
                    self._writes_to[session].add((database, oid))

    def relations(self) -> dict[Relation, list[int]]:
        """Each relation that may need a name, with the sessions that are known to wait for it."""
        found: defaultdict[Relation, list[int]] = defaultdict(list)
        for session, relation in self._row_in.items():
            found[relation].append(session)
        for lock, queue in self._queues.items():
            if lock.relation:
                found[lock.relation] += [session for _, session, _ in queue.requests]
        return found | {one: [] for held in self._writes_to.values() for one in held if one not in found}

    def waits(self, names: Mapping[Relation, Table], present: Container[int]) -> Iterator[LockWait]:
        """A blocker that is no longer `present` is left out."""
        for lock, blockers, requests in self._groups:
            named = tuple(sorted(one for one in blockers if one in present))
            by_table = {names[lock.relation]: requests} if lock.relation else self._by_table(requests, names)
            for (schema, table), group in by_table.items():
                since, sessions, _ = zip(*group, strict=True)
                yield LockWait(_kind_of(lock.type), schema, table, sessions, max(0.0, -min(since)), named)

    def _by_table(self, requests: list[Request], names: Mapping[Relation, Table]) -> dict[Table, list[Request]]:
        """The table of the row that a waiter has claimed, or else the only table that it writes to."""
        groups = defaultdict(list)
        for request in requests:
            row = self._row_in.get(request[1])
            tables = {names[row]} if row else {names.get(one) for one in self._writes_to.get(request[1], ())}
            groups[(tables.pop() if len(tables) == 1 else None) or ("", "")].append(request)
        return groups


def count_by_kind(by_type: Mapping[str, int]) -> dict[LockKind, int]:
    return {kind: sum(count for awaited, count in by_type.items() if _kind_of(awaited) == kind) for kind in KINDS}


def _kind_of(lock_type: str) -> LockKind:
    return _KINDS_BY_TYPE.get(lock_type, "table")
