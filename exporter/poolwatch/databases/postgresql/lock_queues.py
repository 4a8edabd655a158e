"""Who blocks whom in the queue for one lock. Pure.

pg_blocking_pids answers the same question, but locks the server's whole lock table once for each waiter, and its
answers grow with the square of the queue.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

# From the weakest to the strongest. A mode is its place in this list.
MODES = (
    "AccessShareLock",
    "RowShareLock",
    "RowExclusiveLock",
    "ShareUpdateExclusiveLock",
    "ShareLock",
    "ShareRowExclusiveLock",
    "ExclusiveLock",
    "AccessExclusiveLock",
)
_CONFLICTS = (
    {7},
    {6, 7},
    {4, 5, 6, 7},
    {3, 4, 5, 6, 7},
    {2, 3, 5, 6, 7},
    {2, 3, 4, 5, 6, 7},
    {1, 2, 3, 4, 5, 6, 7},
    {0, 1, 2, 3, 4, 5, 6, 7},
)
# Of the waiters ahead that ask for one mode, so many are named. That keeps a long queue's groups few.
_MAX_NAMED_AHEAD = 8

Request = tuple[float, int, int]  # When it began to wait, the session, and the mode.


def group_by_blockers(
    holders: Mapping[int, Set[int]], requests: Sequence[Request]
) -> dict[frozenset[int], list[Request]]:
    """`holders` are the sessions that hold each mode.

    A request is blocked by holders of a conflicting mode, and by conflicting requests ahead of it. Of those, the
    equal and the weaker are named only when nothing else explains the wait: a crowd on one row is then one group.
    """
    holding = set().union(*holders.values())
    ahead: defaultdict[int, list[int]] = defaultdict(list)
    known: dict[int, frozenset[int]] = {}  # By mode, until `ahead` changes.
    groups = defaultdict(list)

    def blockers_of(mode: int, but: Set[int] = frozenset()) -> frozenset[int]:
        conflicts = _CONFLICTS[mode]
        found = frozenset[int]().union(*(holders.get(other, ()) for other in conflicts)) - but
        found = found.union(*(ahead[other] for other in conflicts if other > mode))
        return found or found.union(*(ahead[other] for other in conflicts))

    for request in _in_queue_order(holders, holding, requests):
        _, session, mode = request
        if session in holding:
            groups[blockers_of(mode, but={session})].append(request)
        else:
            if mode not in known:
                known[mode] = blockers_of(mode)
            groups[known[mode]].append(request)
        if len(ahead[mode]) < _MAX_NAMED_AHEAD:
            ahead[mode].append(session)
            known.clear()
    return groups


def _in_queue_order(holders: Mapping[int, Set[int]], holding: Set[int], requests: Sequence[Request]) -> list[Request]:
    """By arrival, except that the server puts a holder ahead of the first request that waits for it."""
    queue = sorted(requests)
    for request in [one for one in queue if one[1] in holding]:
        held = {mode for mode, sessions in holders.items() if request[1] in sessions}
        arrived = queue.index(request)
        place = next((index for index in range(arrived) if held & _CONFLICTS[queue[index][2]]), arrived)
        queue.insert(place, queue.pop(arrived))
    return queue
