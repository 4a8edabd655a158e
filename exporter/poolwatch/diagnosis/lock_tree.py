"""Who holds up whom, as a tree, and the statements that would release it. It runs none of them."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from poolwatch.model.database import PREPARED, DatabaseSnapshot, Dialect, LockWait, Session

MAX_DEPTH = 20  # Longer chains go on at this level, so that walking the tree never recurses far.


@dataclass(slots=True)
class Node:
    """One session, or a crowd of sessions that wait for the same lock and hold nobody up."""

    ids: tuple[int, ...]  # Empty at the top of waits whose blocker cannot be seen.
    session: Session | None  # A crowd's oldest member. None if the snapshot describes none of them.
    wait: LockWait | None = None  # What it waits for.
    held_up: int = 0  # Directly or not.
    children: list["Node"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Remedy:
    statement: str
    effect: str
    loses_work: bool  # It rolls back a transaction.
    session_id: int


def lock_tree(db: DatabaseSnapshot) -> list[Node]:
    """A node for each root, the worst first. A waiter behind several roots is shown once, under the first."""
    waits = db.locks.waits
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
    return tree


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
        described = (db.sessions[member] for member in crowd if member in db.sessions)
        yield Node(tuple(crowd), max(described, key=lambda one: one.seconds or 0, default=None), wait)


def walk(nodes: Sequence[Node], depth: int = 0) -> Iterator[tuple[int, Node]]:
    """Each node with its depth, in the order of printing."""
    for node in nodes:
        yield depth, node
        yield from walk(node.children, depth + 1)


def suspects(db: DatabaseSnapshot) -> list[Session]:
    """Where some blocker cannot be seen: running DDL and idle transactions, the oldest first. Any may be innocent."""
    if all(wait.blockers for wait in db.locks.waits) and sum(db.locks.waiters.values()) <= _listed_waiters(db):
        return []
    roots = {root.session_id for root in db.locks.roots}
    found = (
        one
        for one in db.sessions.values()
        if one.id not in roots and (one.state == "idle_in_transaction" or (one.state, one.kind) == ("active", "ddl"))
    )
    return sorted(found, key=lambda one: (one.kind != "ddl", -(one.seconds or 0), one.id))


def _listed_waiters(db: DatabaseSnapshot) -> int:
    return sum(len(wait.sessions) for wait in db.locks.waits)


def remedies(db: DatabaseSnapshot) -> list[Remedy]:
    """What loses nothing comes first: cancelling a waiting DDL, then a root's statement, then ending a root."""
    if (words := db.dialect) is None:
        return []
    found = [
        _cancel(
            session, words, "the waiting statement that others queue behind", "No data is lost; run it again later."
        )
        for session in _dams(db)
        if not session.system
    ]
    for root in dict.fromkeys(root.session_id for root in db.locks.roots):
        found += _for_root(db.sessions[root], words)
    distinct = {remedy.statement: remedy for remedy in found}  # In a cycle, a waiting DDL is also a root.
    return sorted(distinct.values(), key=lambda remedy: remedy.loses_work)


def _cancel(session: Session, words: Dialect, what: str, outcome: str) -> Remedy:
    loses_work = session.cancel_aborts == "transaction"
    effect = f"Cancels {what}. {'That also rolls back its transaction.' if loses_work else outcome}"
    return Remedy(words.cancel_statement(session.id), effect, loses_work, session.id)


def _dams(db: DatabaseSnapshot) -> Iterator[Session]:
    blockers = {blocker for wait in db.locks.waits for blocker in wait.blockers}
    # Where blockers cannot be seen, other waiters of the same kind may be behind a waiting DDL.
    unexplained: dict[str, set[int]] = defaultdict(set)
    for wait in db.locks.waits:
        if not wait.blockers:
            unexplained[wait.kind].update(wait.sessions)
    for wait in db.locks.waits:
        # Tables stay marked for flushing after the FLUSH is cancelled, so that would free nobody.
        if wait.kind in ("metadata", "global"):
            others = unexplained[wait.kind]
            for member in wait.sessions:
                session = db.sessions.get(member)
                if session and session.takes_strong_lock and (member in blockers or len(others) > (member in others)):
                    yield session


def _for_root(session: Session, words: Dialect) -> Iterator[Remedy]:
    if session.id == PREPARED:
        yield Remedy(words.list_prepared, "Lists prepared transactions, which have no session to end.", False, PREPARED)
        effect = "Rolls one back. Ask its transaction manager first: other parts of it may have committed."
        yield Remedy(words.roll_back_prepared, effect, True, PREPARED)
        return
    if session.system:
        return  # Ending replication or one of the server's own threads trades one incident for another.
    if session.state == "active" and session.kind == "ddl":
        outcome = "No data is lost, only its progress; undoing that can take a while."
        yield _cancel(session, words, "the running DDL that holds the lock", outcome)
    elif session.state in ("active", "waiting"):
        kept = "If it is inside a transaction, its locks stay until that ends."
        outcome = kept if session.cancel_aborts == "statement" else "No data is lost."
        yield _cancel(session, words, "the root's statement", outcome)
    if session.kind != "ddl":
        effect = "Ends the root session, which rolls back its open transaction and releases its locks."
        yield Remedy(words.terminate_statement(session.id), effect, True, session.id)
