"""Who holds up whom, as a tree, and as separate pile-ups."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import facts
from poolwatch.diagnosis.words import count
from poolwatch.model.database import DatabaseSnapshot, LockKind, LockWait, Session

MAX_DEPTH = 20  # Longer chains go on at this level, so that walking the tree never recurses far.


@dataclass(slots=True)
class Node:
    """One session, or a crowd of sessions that wait for the same lock and hold nobody up."""

    ids: tuple[int, ...]  # Empty at the top of waits whose blocker cannot be seen.
    session: Session | None  # A crowd's oldest member. None if the snapshot describes none of them.
    wait: LockWait | None = None  # What it waits for.
    held_up: int = 0  # Directly or not.
    children: list["Node"] = field(default_factory=list)


class PileUp:
    """The sessions under one top of the tree."""

    def __init__(self, db: DatabaseSnapshot, top: Node) -> None:
        self.db, self.top = db, top
        nodes = [node for _, node in walk(top.children)]
        self.waiters = {session for node in nodes for session in node.ids}
        self.waits = list({id(node.wait): node.wait for node in (top, *nodes) if node.wait}.values())
        self.kinds = {wait.kind for wait in self.waits}
        self.chain = [top]  # From the root to the largest crowd.
        while self.chain[-1].children:
            self.chain.append(max(self.chain[-1].children, key=lambda node: len(node.ids) + node.held_up))
        assert self.chain[-1].wait
        self.wait: LockWait = self.chain[-1].wait

    @property
    def is_part_of_a_storm(self) -> bool:
        """Of deadlocks, for which no session is to blame."""
        return self.kinds == {"row"} and self.db.locks.deadlocked.issuperset(self.top.ids) and is_deadlocking(self.db)

    @property
    def root_wait(self) -> LockWait:
        """The wait for what the root itself holds. The crowd may be further down a chain, at another table."""
        first = self.chain[1].wait
        return first if first and first.table and self.top.ids else self.wait

    @cached_property
    def roots(self) -> list[int]:
        """Its own, and then any others that hold the same lock."""
        holders = {root.session_id for root in self.db.locks.roots if self.chain[1].ids[0] in root.waiters}
        return [*self.top.ids, *sorted(holders.difference(self.top.ids))]


def pile_ups(db: DatabaseSnapshot) -> Iterator[PileUp]:
    """The worst first."""
    return (PileUp(db, top) for top in lock_tree(db) if top.children)


def lock_tree(db: DatabaseSnapshot) -> list[Node]:
    """A node for each root, the worst first; then one for each hot row's queue, which has no root.

    A waiter behind several roots is shown once, under the first.
    """
    waits = [wait for wait in db.locks.waits if not wait.turnover]
    blocks = defaultdict(list)
    for index, wait in enumerate(waits):
        for blocker in wait.blockers:
            blocks[blocker].append(index)
    held_up = defaultdict(set)
    for root in db.locks.roots:
        held_up[root.session_id].add(root.waiters)
    totals = {root: len(frozenset().union(*sets)) if len(sets) > 1 else len(*sets) for root, sets in held_up.items()}
    waiting_roots = {session: wait for wait in waits for session in totals.keys() & wait.sessions}
    unplaced = set(range(len(waits)))

    def grow(top: Node, first: Sequence[int]) -> Node:
        queue = deque([(top, first, 1)])
        grown = []
        while queue:
            parent, indexes, depth = queue.popleft()
            for index in filter(unplaced.__contains__, indexes):
                unplaced.remove(index)
                for node in _nodes(db, waits[index], blocks.keys() & waits[index].sessions, totals):
                    parent.children.append(node)
                    grown.append((parent, node))
                    queue.append((node if depth < MAX_DEPTH else parent, blocks.get(node.ids[0], ()), depth + 1))
        for parent, node in reversed(grown):
            parent.held_up += len(node.ids) + node.held_up
        return top

    tree = []
    for head in sorted(totals, key=lambda head: (-totals[head], head)):
        tree.append(grow(Node((head,), db.sessions.get(head), waiting_roots.get(head)), blocks[head]))
        tree[-1].held_up = totals[head]
    if unplaced:
        waiting = {session for wait in waits for session in wait.sessions}
        unknown = grow(
            Node((), None), [index for index in sorted(unplaced) if waiting.isdisjoint(waits[index].blockers)]
        )
        tree.append(unknown)
    return [*tree, *(Node(wait.sessions, _oldest(db, wait.sessions), wait) for wait in hot_rows(db))]


def hot_rows(db: DatabaseSnapshot) -> list[LockWait]:
    return [wait for wait in db.locks.waits if wait.turnover]


def is_deadlocking(db: DatabaseSnapshot) -> bool:
    """A crowd waits for rows while a deadlock stands, and no lasting holder explains most of it."""
    ages = (db.sessions[one].seconds or 0 for one in db.locks.deadlocked)
    # The last to wait closed the cycle. One that the server is slow to break has roots like any pile-up.
    if min(ages, default=inf) > thresholds.DB_LOCK_WAIT_SECONDS:
        return False
    waiters = db.locks.by_kind.get("row", 0)
    explained = frozenset().union(*(one.waiters for one in db.locks.roots if one.session_id not in db.locks.deadlocked))
    return waiters >= thresholds.DB_LOCK_WAITERS and 2 * len(explained) < waiters


def commonest_statement(db: DatabaseSnapshot, wait: LockWait) -> str:
    sessions = filter(None, map(db.sessions.get, wait.sessions))
    statements = Counter(one.statement for one in sessions if one.state == "waiting" and one.statement)
    return next((statement for statement, _ in statements.most_common(1)), "")


def _nodes(db: DatabaseSnapshot, wait: LockWait, blockers: set[int], roots: dict[int, int]) -> Iterator[Node]:
    crowd = []
    for member in wait.sessions:
        session = db.sessions.get(member)
        if member in roots:
            continue
        if member in blockers or (session and session.takes_strong_lock):
            yield Node((member,), session, wait)
        else:
            crowd.append(member)
    if crowd:
        yield Node(tuple(crowd), _oldest(db, crowd), wait)


def _oldest(db: DatabaseSnapshot, ids: Sequence[int]) -> Session | None:
    return max(filter(None, map(db.sessions.get, ids)), key=lambda one: one.seconds or 0, default=None)


def walk(nodes: Sequence[Node], depth: int = 0) -> Iterator[tuple[int, Node]]:
    """Each node with its depth, in the order of printing."""
    for node in nodes:
        yield depth, node
        yield from walk(node.children, depth + 1)


def suspects(db: DatabaseSnapshot) -> list[Session]:
    """Where some blocker cannot be seen: running DDL, idle transactions, and any that the waits themselves suspect.

    The oldest come first. Any may be innocent.
    """
    unexplained = [wait for wait in db.locks.waits if not (wait.blockers or wait.turnover)]
    if not unexplained and sum(db.locks.by_kind.values()) <= _listed_waiters(db):
        return []
    ids = {one for wait in unexplained for one in wait.suspects} | {
        one.id
        for one in db.sessions.values()
        if one.state == "idle_in_transaction" or (one.state, one.kind) == ("active", "ddl")
    }
    found = filter(None, map(db.sessions.get, ids - {root.session_id for root in db.locks.roots}))
    return sorted(found, key=lambda one: (one.kind != "ddl", -(one.seconds or 0), one.id))


def _listed_waiters(db: DatabaseSnapshot) -> int:
    return sum(len(wait.sessions) for wait in db.locks.waits)


def lock_name(kind: LockKind) -> str:
    return "a query or transaction to end" if kind == "recovery" else f"a {kind} lock"


def identity(session: Session, quote: Callable[[str], str] = str) -> tuple[str, ...]:
    """What a person needs in order to judge a session. It names the client's host, so it is not for /metrics."""
    return facts(
        "replication's or the server's own" if session.system else session.user and f"user {quote(session.user)}",
        session.program and f"program {quote(session.program)}",
        session.is_backup and "a backup",
        session.host and f"from {quote(session.host)}",
        session.rows_changed is not None and f"{count(session.rows_changed, 'row')} changed",
    )
