from dataclasses import replace

import pytest

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.model.application import OperationSnapshot
from poolwatch.model.database import PREPARED, CollectorRun, Locks, LockWait, Session, Source
from poolwatch.model.threads import ThreadStack, Wait
from tests.diagnosis.snapshots import (
    ADDRESS,
    NOW,
    blocked_workers,
    findings,
    full_pool,
    kinds,
    observed,
    pile_up,
    server,
)
from tests.diagnosis.test_executors import stalled

READERS = range(1, 51)


def test_one_sentence_joins_worker_pool_lock_root_and_remedy():
    top, *rest = findings(
        blocked_workers(),
        full_pool(READERS),
        full_pool([812], name="batch", waiters=0, oldest_waiter_at=None),
        pile_up(READERS),
    )

    assert top.story == (
        "25 of 25 workers of `web` wait for pool `main`; its 50 connections wait for a metadata lock on `shop.orders`, "
        "behind an ALTER, behind session 812, idle in a transaction for 94 s, checked out at `billing.py:41`. "
        "To release it: `KILL QUERY 815;`, which loses nothing; or `KILL 812;`, which rolls work back."
    )
    assert [(step.statement, step.loses_work) for step in top.steps] == [
        ("KILL QUERY 815;", False),
        ("KILL 812;", True),
    ]
    assert [(one.kind, one.role) for one in rest] == [("pool-behind-lock", "effect"), ("stalled", "effect")]


def test_equal_session_ids_on_another_server_are_not_joined():
    pool = full_pool([*READERS, 812], address="192.0.2.2:3306")
    lock, unexplained = findings(pool, pile_up(READERS))

    assert lock.story.startswith("50 sessions wait for a metadata lock")
    assert "checked out" not in lock.story
    assert (unexplained.kind, unexplained.role) == ("long-holds", "cause")
    assert "the server at `192.0.2.2:3306`" in unexplained.needs


def test_a_pool_takes_its_sessions_from_its_own_server_among_several():
    own = server([Session(one, "app", "idle") for one in READERS], target="own", address="192.0.2.2:3306")
    found = findings(full_pool(READERS, address="192.0.2.2:3306"), own, pile_up(READERS))
    assert "idle on `own`" in found[1].story


@pytest.mark.parametrize(
    ("readers", "seconds", "expected"),
    [(4, 10.1, ["critical"]), (4, 10, ["warning"]), (3, 10.1, ["warning"]), (3, 10, []), (40, 0.2, [])],
)
def test_a_pile_up_is_critical_from_five_waiters_and_over_ten_seconds(readers, seconds, expected):
    assert [one.severity for one in findings(pile_up(range(1, readers + 1), seconds=seconds))] == expected


STANDBYS = range(2, 8)
ELECTION = server(
    [Session(1, "cron", "idle", 9000), *(Session(one, "cron", "waiting", 9000) for one in STANDBYS)],
    [LockWait("user", "", "", tuple(STANDBYS), 9000, (1,))],
)


def test_standbys_on_a_named_lock_are_no_finding_whether_listed_or_only_counted():
    assert kinds(ELECTION) == kinds(server(locks=Locks({"user": 50}))) == []


@pytest.mark.parametrize(("waiters", "request_age", "pages"), [(3, 1, True), (0, 30, True), (0, 1, False)])
def test_a_named_lock_is_trouble_once_it_holds_up_a_pool_or_a_request(waiters, request_age, pages):
    pool = full_pool(STANDBYS, held=20, waiters=waiters)
    request = OperationSnapshot("checkout", 1, in_progress=1, oldest_at=NOW - request_age)
    found = [one for one in findings(ELECTION, pool, request) if one.kind == "lock-pile-up"]
    assert [(one.severity, one.steps[0].statement) for one in found] == [("critical", "KILL 1;")] * pages


def test_a_named_lock_is_trouble_when_its_waiter_holds_up_others():
    crowd = LockWait("row", "shop", "stock", tuple(range(100, 112)), 20, (2,))
    [top] = findings(server(ELECTION.sessions.values(), [*ELECTION.locks.waits, crowd]))
    assert (top.severity, top.steps[0].statement) == ("critical", "KILL 1;")


def test_every_holder_of_the_lock_is_owned_up_to():
    db = pile_up(READERS)
    holders = [Session(one, "app", "idle_in_transaction", 5) for one in range(900, 910)]
    waits = [replace(db.locks.waits[0], blockers=(812, *range(900, 910))), db.locks.waits[1]]
    [top] = findings(server([*db.sessions.values(), *holders], waits))

    assert "session 900, session 901, session 902 and 7 more; all must let go" in " ".join(top.evidence)
    assert [step.statement for step in top.steps] == ["KILL QUERY 815;", "KILL 812;", "KILL 900;", "KILL 901;"]


def test_separate_pile_ups_each_get_their_own_remedy():
    db = pile_up(READERS)
    sessions = [*db.sessions.values(), Session(700, "app", "idle_in_transaction", 30)]
    rows = LockWait("row", "shop", "stock", tuple(range(100, 112)), 20, (700,))
    first, second = findings(server(sessions, [*db.locks.waits, rows]))

    assert [step.statement for step in first.steps] == ["KILL QUERY 815;", "KILL 812;"]
    assert [step.statement for step in second.steps] == ["KILL 700;"]
    assert "a row lock on `shop.stock`" in second.headline


def test_a_cancel_that_rolls_back_is_not_offered_as_harmless():
    db = pile_up(READERS)
    [top] = findings(replace(db, sessions={**db.sessions, 815: replace(db.sessions[815], cancel_aborts="transaction")}))
    assert "`KILL QUERY 815;`, which rolls work back" in top.story


def test_a_prepared_transaction_is_not_called_a_session():
    [top] = findings(server([Session(PREPARED, "", "prepared")], [LockWait("row", "", "", (1,), 30, (PREPARED,))]))
    assert "behind a prepared transaction. To release it: `XA RECOVER;`" in top.story


def test_an_unseen_root_is_admitted_along_with_what_would_show_it():
    alter = Session(815, "app", "waiting", 90, "ALTER TABLE orders ADD x INT", "ddl", table=("shop", "orders"))
    gap = Source("metadata_locks", "the root", available=False, fix="INSTALL SONAME 'metadata_lock_info';")
    top, blind = findings(server([alter], [LockWait("metadata", "", "", (815, *READERS), 90)], sources=(gap,)))

    assert "on `shop.orders`, probably behind an ALTER, behind a session that cannot be seen" in top.story
    assert [step.statement for step in top.steps] == ["KILL QUERY 815;"]
    assert "cannot see" in top.needs
    assert blind.steps[0].statement == gap.fix


def test_waiters_too_many_to_list_are_still_the_cause_and_not_a_slow_database():
    skipped = CollectorRun("row_locks", True, 0, skipped=True, detail="too many waiters")
    running = [Session(one, "app", "active", 20) for one in READERS]
    db = server(running, locks=Locks({"row": 900}), collectors=(skipped,))
    assert kinds(full_pool(READERS), db) == ["lock-pile-up", "pool-behind-lock", "database-partly-seen"]


def test_a_chain_of_a_thousand_makes_a_short_sentence():
    sessions = [Session(one, "app", "waiting" if one > 1 else "idle_in_transaction", 30) for one in range(1, 1001)]
    [top] = findings(server(sessions, [LockWait("row", "shop", "t", (one,), 30, (one - 1,)) for one in range(2, 1001)]))

    assert top.headline.startswith("999 sessions")
    assert "behind session 1, idle in a transaction" in top.story
    assert len(top.story) < 400


@pytest.mark.parametrize(("waiters", "expected"), [(25, "critical"), (0, "warning")])
def test_a_long_wait_of_a_few_sessions_is_critical_only_with_clients_queued_behind_them(waiters, expected):
    pool = full_pool([1, 2], waiters=waiters, oldest_waiter_at=None)
    (lock,) = (one for one in findings(pool, pile_up([1, 2])) if one.kind == "lock-pile-up")
    assert lock.severity == expected


def test_a_locks_site_is_the_line_that_holds_its_root_and_not_its_victims():
    victims, holder = full_pool(range(1, 9)), full_pool([812], name="jobs", site="/srv/app/export.py:7")
    assert findings(victims, holder, pile_up(range(1, 9)))[0].site == "/srv/app/export.py:7"


def thread(ident, wait, since=NOW - 30):
    return ThreadStack(7, ident, "", "web", ("/srv/views.py:9 in f",), "/srv/views.py:9", wait, since=since)


def on_ports(db):
    return replace(db, sessions={id: replace(one, client_port=6000 + id) for id, one in db.sessions.items()})


THREE_WAITING = [thread(one, Wait("socket", "", ADDRESS, 6000 + one, 5.5)) for one in (1, 2, 3)]


@pytest.mark.parametrize("seconds", [5, 0.5], ids=["just read", "read as it formed"])
def test_a_small_pile_up_is_the_cause_as_soon_as_this_programs_workers_stall_in_it(seconds):
    web = replace(stalled(6, busy=3, max_workers=3, queued=20), name="web")
    found = findings(on_ports(pile_up((1, 2, 3), seconds=seconds)), web, stacks=THREE_WAITING)
    assert [(one.kind, one.role) for one in found] == [("lock-pile-up", "cause"), ("stalled", "effect")]


@pytest.mark.parametrize(("seconds", "is_named"), [(5, True), (1, False)])
def test_a_small_pile_up_matters_once_this_programs_connections_have_waited_in_it(seconds, is_named):
    pool = full_pool((1, 2), waiters=0, oldest_waiter_at=None)
    assert ("lock-pile-up" in kinds(pile_up((1, 2), seconds=seconds), pool)) == is_named


@pytest.mark.parametrize(
    ("state", "read_ago", "is_slow"),
    [("active", 0, True), ("active", 9, True), ("waiting", 0, False), ("idle", 9, False)],
)
def test_queries_are_slow_only_if_the_server_has_ruled_out_a_lock(state, read_ago, is_slow):
    seen = observed(on_ports(server([Session(one, "app", state, 5) for one in (1, 2, 3)])), stacks=THREE_WAITING)
    found = diagnose(replace(seen, databases=replace(seen.databases, at=NOW - read_ago)))
    assert ("slow-queries" in [one.kind for one in found]) == is_slow


@pytest.mark.parametrize(("began", "is_told"), [(NOW - 30, True), (NOW - 2, False)], ids=["same work", "later work"])
def test_the_root_is_told_with_what_its_holder_does_now(began, is_told):
    pool = full_pool([812], waiters=0, oldest_waiter_at=None)
    pool = replace(pool, checkouts=(replace(pool.checkouts[0], holder=(7, 1)),))
    top, *_ = findings(pile_up(READERS), pool, stacks=[thread(1, Wait("sleep"), began)])
    assert ("The holder of that connection sleeps, at `views.py:9`" in top.story) == is_told
    assert ("before the call at `views.py:9`" in top.steps[-1].text) == is_told


def test_an_age_that_may_include_the_roots_own_wait_is_not_called_idleness():
    [top] = findings(pile_up(READERS, idle_error_seconds=50))
    assert "idle in a transaction for at most 94 s" in top.story


def test_the_headline_names_the_table_that_the_root_holds_and_the_story_both():
    waits = [LockWait("row", "s", "branches", (2,), 20, (1,)), LockWait("row", "s", "tellers", (3, 4, 5), 20, (2,))]
    [top] = findings(server([Session(1, "app", "idle_in_transaction")], waits))
    assert top.headline == "4 sessions on `db` wait for a row lock on `s.branches`"
    assert "on `s.tellers`, behind session 2, behind a row lock on `s.branches`, behind session 1" in top.story


def test_a_hot_row_that_a_few_of_this_programs_threads_wait_long_for_is_told_with_the_work_done_under_it():
    pool = full_pool((1, 2, 3, 4), waiters=0, oldest_waiter_at=None)
    pool = replace(pool, checkouts=tuple(replace(one, holder=(7, one.session.id)) for one in pool.checkouts))
    db = server(waits=[LockWait("row", "shop", "stock", (1, 2, 3), 6, turnover=0.5)])
    top, *_ = findings(db, pool, stacks=[*THREE_WAITING, thread(4, Wait("sleep"))])
    assert (top.kind, "Its likely holder sleeps, at `views.py:9`" in top.story) == ("hot-row", True)
    assert "before the call at `views.py:9`" in top.steps[-1].text
