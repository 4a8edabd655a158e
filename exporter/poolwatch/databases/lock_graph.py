"""From who waits behind whom, to the heads of the chains. Pure, and the same for every engine.

The graph's nodes are groups of waiters, so a thousand readers behind one ALTER are a single step.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from poolwatch.model.database import LockKind, Locks, LockWait, RootBlocker


def locks_from(waits: Sequence[LockWait], kinds: Iterable[LockKind]) -> Locks:
    """`kinds` are those whose every waiter is in `waits`; only they get a count and an age."""
    waiters = dict.fromkeys(kinds, 0)
    oldest = dict.fromkeys(waiters, 0.0)
    for wait in waits:
        if wait.kind in waiters:
            waiters[wait.kind] += len(wait.sessions)
            oldest[wait.kind] = max(oldest[wait.kind], wait.oldest_seconds)
    return Locks(waiters, oldest, tuple(waits), find_roots(waits))


def find_roots(waits: Sequence[LockWait]) -> tuple[RootBlocker, ...]:
    """A root blocks someone and waits for nobody, or is in a cycle that waits for nobody outside it.

    A blocker that waits for someone unknown is not a root. Those that hold up most come first.
    """
    blocks: dict[int, list[int]] = defaultdict(list)  # A session, to the waits that it blocks.
    for index, wait in enumerate(waits):
        for blocker in wait.blockers:
            if wait.sessions != (blocker,):
                blocks[blocker].append(index)
    blocking = set(blocks)
    waits_in = {session: index for index, wait in enumerate(waits) for session in blocking.intersection(wait.sessions)}
    behind: list[set[int]] = [set() for _ in waits]
    for session, index in waits_in.items():
        behind[index].update(blocks[session])

    heads = blocking - waits_in.keys()
    explained = _reach((index for head in heads for index in blocks[head]), behind)
    heads |= _in_closed_cycles(waits, behind, explained)

    roots = []
    held_up: dict[tuple[int, ...], frozenset[int]] = {}  # Shared by roots that block the same waits.
    for head in heads:
        by_object = defaultdict(list)
        for index in blocks[head]:
            by_object[waits[index].kind, waits[index].schema, waits[index].table].append(index)
        for (kind, schema, table), indexes in by_object.items():
            if (direct := tuple(indexes)) not in held_up:
                held_up[direct] = frozenset().union(*(waits[index].sessions for index in _reach(direct, behind)))
            waiters = held_up[direct]
            roots.append(RootBlocker(head, kind, schema, table, waiters - {head} if head in waiters else waiters))
    return tuple(sorted(roots, key=lambda root: (-len(root.waiters), root.session_id)))


def _reach(starts: Iterable[int], edges: Sequence[set[int]], reached: set[int] | None = None) -> set[int]:
    """Adds to `reached`, if given, and walks nothing that was already in it."""
    reached = set() if reached is None else reached
    frontier = list(starts)
    reached.update(frontier)
    while frontier:
        new = edges[frontier.pop()] - reached
        reached |= new
        frontier.extend(new)
    return reached


def _in_closed_cycles(waits: Sequence[LockWait], behind: Sequence[set[int]], explained: set[int]) -> set[int]:
    """Servers break a cycle within one kind of lock, but not one that runs through two kinds."""
    ahead: list[set[int]] = [set() for _ in waits]
    for index, followers in enumerate(behind):
        for follower in followers:
            ahead[follower].add(index)
    members: set[int] = set()
    # Of the waits still unexplained, the one that finished last has nothing ahead of it but its own cycle, if any.
    for start in reversed(_depth_first_finishing_order(behind)):
        if start not in explained:
            for wait in map(waits.__getitem__, _reach([start], ahead)):
                members.update(blocker for blocker in wait.blockers if wait.sessions != (blocker,))
            _reach([start], behind, explained)
    return members


def _depth_first_finishing_order(edges: Sequence[set[int]]) -> list[int]:
    seen: set[int] = set()
    finished = []
    stack: list[tuple[int, Iterator[int]]] = [(-1, iter(range(len(edges))))]
    while stack:
        following = next((index for index in stack[-1][1] if index not in seen), None)
        if following is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(edges[following])))
    return finished[:-1]
