"""Waits, from one read of pg_locks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from poolwatch.databases.postgresql.activity import Process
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
_STOPS_WRITERS = MODES.index("ShareLock")

# The first part is every lock that someone waits for; none of those is on the fast path. The second is what else
# some waiters hold, since a wait for a transaction names no table, and a waiting DDL may have work behind it.
_LOCKS = f"""
WITH locks AS MATERIALIZED (
    SELECT locktype, database, relation, coalesce(pid, {PREPARED}) AS pid, mode, granted, waitstart,
        CASE WHEN NOT fastpath THEN concat(
            locktype, ':', database, ':', relation, ':', page, ':', tuple, ':',
            virtualxid, transactionid, classid, ':', objid, ':', objsubid
        ) END AS object
    FROM pg_locks WHERE mode <> 'SIReadLock' AND NOT (fastpath AND mode IN ('AccessShareLock', 'ExclusiveLock'))
)
SELECT object, locktype, database, relation, mode, array_agg(pid),
    array_agg(coalesce(date_part('epoch', now() - waitstart), 0)) FILTER (WHERE NOT granted)
FROM locks WHERE object IN (SELECT object FROM locks WHERE NOT granted)
GROUP BY object, locktype, database, relation, mode, granted
UNION ALL
SELECT NULL, locktype, database, relation, NULL, array_agg(pid), NULL
FROM locks
WHERE granted AND locktype IN ('relation', 'tuple', 'object') AND mode <> 'AccessShareLock' AND pid IN (
    SELECT pid FROM locks WHERE NOT granted
        AND (locktype IN ('transactionid', 'virtualxid', 'spectoken') OR locktype = 'relation' AND mode IN {{strong}})
)
GROUP BY locktype, database, relation
""".format(strong=MODES[_STOPS_WRITERS:])


@dataclass(slots=True)
class _Queue:
    type: str
    relation: Relation | None
    holders: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    requests: list[Request] = field(default_factory=list)


class LockTable:
    """A parallel worker's locks count as its leader's."""

    def __init__(self, connection: Connection, processes: Mapping[int, Process]) -> None:
        self._queues: dict[str, _Queue] = {}
        self._writes_to: defaultdict[int, set[Relation]] = defaultdict(set)
        self._row_in: dict[int, Relation] = {}
        self._holds_work: set[int] = set()
        self.wants_strong_lock: set[int] = set()
        self.waiting: set[int] = set()
        leaders = {one.pid: one.leader for one in processes.values() if one.leader}
        for name, lock_type, database, relation, mode, pids, ages in connection.query(_LOCKS):
            sessions = [leaders.get(pid, pid) for pid in pids] if leaders else pids
            if name is None:
                self._note_held(lock_type, (database, relation), sessions)
                continue
            queue = self._queues.setdefault(name, _Queue(lock_type, (database, relation) if relation else None))
            if ages is None:
                queue.holders[MODES.index(mode)].update(sessions)
            else:
                self._note_requests(queue, MODES.index(mode), zip(sessions, ages, strict=True))

    def _note_held(self, lock_type: str, relation: Relation, sessions: list[int]) -> None:
        self._holds_work.update(sessions)
        if lock_type == "tuple":
            self._row_in.update(dict.fromkeys(sessions, relation))
        elif lock_type == "relation":
            for session in sessions:
                self._writes_to[session].add(relation)

    def _note_requests(self, queue: _Queue, mode: int, requests: Iterable[tuple[int, float]]) -> None:
        for session, seconds in requests:
            if session not in self.waiting:
                self.waiting.add(session)
                queue.requests.append(Request(session, mode, seconds))
                if mode >= _STOPS_WRITERS and queue.type == "relation":
                    self.wants_strong_lock.add(session)

    def holds_no_work(self, session: int) -> bool:
        """Known only for those that want a strong lock. A change to a table keeps its lock to the end."""
        return session in self.wants_strong_lock and session not in self._holds_work

    def relations(self) -> dict[Relation, list[int]]:
        """Each relation that may need a name, with the sessions that are known to wait for it."""
        found: defaultdict[Relation, list[int]] = defaultdict(list)
        for queue in self._queues.values():
            if queue.relation:
                found[queue.relation] += [request.session for request in queue.requests]
        for session, relation in self._row_in.items():
            found[relation].append(session)
        return found | {one: [] for held in self._writes_to.values() for one in held if one not in found}

    def waits(self, names: Mapping[Relation, Table], is_known: Callable[[int], bool]) -> Iterator[LockWait]:
        """A blocker that connected after the sessions were listed is not known, and is left for the next read."""
        for queue in self._queues.values():
            for blockers, requests in group_by_blockers(queue.holders, queue.requests).items():
                by_table = {names[queue.relation]: requests} if queue.relation else self._by_table(requests, names)
                named = tuple(sorted(filter(is_known, blockers)))
                for (schema, table), group in by_table.items():
                    sessions, _, ages = zip(*group, strict=True)
                    yield LockWait(_kind_of(queue.type), schema, table, sessions, max(0.0, *ages), named)

    def _by_table(self, requests: list[Request], names: Mapping[Relation, Table]) -> dict[Table, list[Request]]:
        """The table of the row that a waiter has claimed, or else the only table that it writes to."""
        groups = defaultdict(list)
        for request in requests:
            row = self._row_in.get(request.session)
            tables = {names[row]} if row else {names.get(one) for one in self._writes_to.get(request.session, ())}
            groups[(tables.pop() if len(tables) == 1 else None) or ("", "")].append(request)
        return groups


def count_waiters(processes: Iterable[Process]) -> dict[LockKind, int]:
    """From the sessions' own wait events, for when pg_locks is left alone."""
    counts = Counter(map(_kind_of, {one.leader or one.pid: one.awaited for one in processes if one.awaited}.values()))
    return {kind: counts[kind] for kind in KINDS}


def _kind_of(lock_type: str) -> LockKind:
    return _KINDS_BY_TYPE.get(lock_type, "table")
