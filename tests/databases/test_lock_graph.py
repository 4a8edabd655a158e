import cProfile
import pstats

from hypothesis import given
from hypothesis import strategies as st

from poolwatch.databases.lock_graph import find_roots, locks_from
from poolwatch.diagnosis.lock_tree import MAX_DEPTH, lock_tree, walk
from poolwatch.model.database import DatabaseSnapshot, Dialect, LockWait, Session

SESSIONS = range(1, 10)


def wait(sessions, blockers=(), table="t", kind="metadata", seconds=0.0):
    return LockWait(kind, "s", table, tuple(sessions), seconds, tuple(blockers))


@st.composite
def graphs(draw):
    places = draw(st.dictionaries(st.sampled_from(SESSIONS), st.integers(0, 6)))
    waits = []
    for place in sorted(set(places.values())):
        members = [session for session in places if places[session] == place]
        others = [session for session in range(1, 12) if session not in members]
        waits.append(wait(members, draw(st.sets(st.sampled_from(others), max_size=3)), draw(st.sampled_from("tu"))))
    return waits


def everyone_ahead(waits):
    """For each session, all that it waits for, by the plainest method."""
    ahead = {session: set(one.blockers) for one in waits for session in one.sessions}
    for _ in SESSIONS:
        for blockers in ahead.values():
            blockers.update(*(ahead.get(blocker, ()) for blocker in list(blockers)))
    return ahead


def snapshot(waits, **special):
    ids = {session for one in waits for session in (*one.sessions, *one.blockers)}
    waiting = {session for one in waits for session in one.sessions}
    sessions = {one: Session(one, "app", "waiting" if one in waiting else "idle_in_transaction") for one in ids}
    sessions |= {one.id: one for one in special.values()}
    words = Dialect("any", "cancel <id>", "end <id>", "list", "roll back")
    return DatabaseSnapshot("db", dialect=words, sessions=sessions, locks=locks_from(waits, ["metadata"]))


@given(graphs())
def test_roots_and_their_waiters_agree_with_a_brute_force_walk(waits):
    ahead = everyone_ahead(waits)
    free = {blocker for one in waits for blocker in one.blockers} - ahead.keys()
    in_closed_cycle = {one for one in ahead if ahead[one] and all(one in ahead.get(other, ()) for other in ahead[one])}
    found = {}
    for root in find_roots(waits):
        found.setdefault(root.session_id, set()).update(root.waiters)
    expected = {root: {one for one in ahead if root in ahead[one]} - {root} for root in free | in_closed_cycle}
    assert found == expected


@given(graphs(), st.randoms())
def test_the_order_of_the_waits_makes_no_difference(waits, random):
    assert set(find_roots(waits)) == set(find_roots(random.sample(waits, len(waits))))


@given(graphs())
def test_the_tree_shows_every_waiter_exactly_once(waits):
    shown = [session for _, node in walk(lock_tree(snapshot(waits))) if node.wait for session in node.ids]
    assert sorted(shown) == sorted(session for one in waits for session in one.sessions)


def test_a_blocker_that_waits_for_someone_unknown_is_no_root():
    assert find_roots([wait([2]), wait([3, 4], [2])]) == ()


def test_only_kinds_that_can_be_seen_get_a_count():
    locks = locks_from([wait([1, 2], seconds=3), wait([3], seconds=7), wait([4], kind="row")], ["metadata", "user"])
    assert locks.waiters == {"metadata": 3, "user": 0}
    assert locks.oldest_wait_seconds == {"metadata": 7, "user": 0}


def test_work_grows_in_step_with_the_size_of_chains_cycles_and_crowds():
    def calls(size):
        chain = [wait([one], [one - 1]) for one in range(1, size)]
        tables = [wait([size + one], [2 * size + one], str(one)) for one in range(size)]
        crowd = [wait([-1], range(3 * size, 4 * size)), wait(range(4 * size, 5 * size), [-1])]
        pairs = [wait([one], [one ^ 1]) for one in range(6 * size, 7 * size)]
        with cProfile.Profile() as profile:
            db = snapshot(chain + tables + crowd + pairs)
            deepest = max(depth for depth, _ in walk(lock_tree(db)))
        assert deepest <= MAX_DEPTH
        return pstats.Stats(profile).total_calls

    assert calls(2000) < 2.2 * calls(1000)
