from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.mysql.forms import form_of
from poolwatch.databases.statements import with_statement
from poolwatch.guard.cases import RETRY_SECONDS, Look, follow, verdict
from poolwatch.guard.policy import Policy, offences
from poolwatch.model.database import DatabaseSnapshot, Locks, LockWait, Session
from tests.diagnosis.snapshots import DIALECT

POLICY = Policy(ddl_waiters=3, ddl_seconds=10, select_seconds=30, cancels_per_minute=2, kill=True)
ALTER = "ALTER TABLE orders ADD note text"
HOLDER, DDL, OTHER = 1, 2, 3
CROWD = (10, 11, 12)


def session(id, statement, state="waiting", seconds=100.0, schema="shop", **fields):
    found = Session(id, "app", state, seconds, schema=schema, form=form_of(statement), top_level=True)
    return replace(with_statement(found, statement), **fields)


def wait(sessions, *blockers, kind="metadata"):
    return LockWait(kind, "shop" if blockers else "", "orders" if blockers else "", sessions, 1.0, blockers)


def snapshot(sessions, *waits):
    by_id = {one.id: one for one in (Session(HOLDER, "app", "idle_in_transaction"), *sessions)}
    return DatabaseSnapshot("main", dialect=DIALECT, sessions=by_id, locks=locks_from(waits, ["metadata"]))


def pile_up(crowd=CROWD, **ddl):
    return snapshot([session(DDL, **{"statement": ALTER, **ddl})], wait((DDL,), HOLDER), wait(crowd, DDL))


def accused(db, policy=POLICY):
    return [one.session.id for one in offences(db, policy) if not one.spared]


def verdicts(history, policy=POLICY, attempts=()):
    """`history` maps the time of each look to its snapshot."""
    cases, found = {}, []
    for at, db in history.items():
        look = Look(db, at, at)
        cases = follow(cases, look, policy)
        found.append(verdict(cases[DDL], look, policy, attempts) if DDL in cases else None)
    return found


def lasting(*times):
    return {at: pile_up(seconds=100 + at) for at in times}


def test_ddl_offends_from_exactly_n_waiters():
    assert accused(pile_up()) == [DDL]
    assert accused(pile_up(CROWD[:2])) == []


def test_sessions_held_up_indirectly_count():
    assert accused(snapshot([session(DDL, ALTER, "active")], wait((9,), DDL), wait(CROWD[:2], 9, kind="row"))) == [DDL]


def test_ddl_is_innocent_if_cancelling_it_would_free_nobody():
    assert accused(snapshot([session(DDL, ALTER)], wait((DDL,), HOLDER), wait(CROWD, HOLDER, DDL))) == []


def test_of_two_queued_ddl_both_offend_and_of_a_running_and_a_queued_one_only_the_first():
    def scene(state, *waits):
        return snapshot([session(DDL, ALTER), session(OTHER, ALTER, state, 200)], *waits, wait(CROWD, DDL, OTHER))

    assert accused(scene("waiting", wait((DDL, OTHER), HOLDER))) == [OTHER, DDL]
    assert accused(scene("active", wait((DDL,), OTHER))) == [OTHER]


@pytest.mark.parametrize(
    ("reader", "others", "expected"),
    [
        ({}, [], [DDL]),
        ({"statement": "SELECT * FROM shop.orders", "schema": "other"}, [], [DDL]),
        ({"statement": "SELECT * FROM customers"}, [], []),
        ({"schema": "other"}, [], []),
        ({"seconds": 150}, [], []),
        ({}, [session(OTHER, ALTER, "active", 200)], [OTHER]),
    ],
)
def test_where_blockers_are_unseen_only_later_waiters_for_its_own_table_count(reader, others, expected):
    readers = [session(one, **{"statement": "SELECT * FROM orders", "seconds": 50, **reader}) for one in CROWD]
    assert accused(snapshot([session(DDL, ALTER), *readers, *others], wait((DDL, *CROWD)))) == expected


@pytest.mark.parametrize(
    "ddl",
    [
        {"system": True},
        {"user": "backup"},
        {"statement": "FLUSH TABLES WITH READ LOCK"},
        {"statement": "LOCK TABLE orders"},
        {"statement": "UPDATE orders SET n = ?"},
        {"statement": "REPAIR TABLE orders", "state": "active"},
        {"cancel_aborts": "transaction"},
        {"top_level": False},
        {"top_level": None},
        {"is_backup": True},
    ],
)
def test_what_must_never_be_touched_is_not(ddl):
    assert accused(pile_up(**ddl), replace(POLICY, exempt_users={"backup"}, abort_empty_transactions=True)) == []


def test_where_the_first_remedy_is_another_guard_names_that_too():
    (offence,) = offences(pile_up(top_level=False), POLICY)
    assert offence.spared
    assert f"The first remedy is another: KILL {HOLDER}; Ends the root session" in offence.advice


def test_an_empty_transaction_is_aborted_only_if_the_user_allows_it():
    db = pile_up(cancel_aborts="empty_transaction")
    assert accused(db) == []
    assert accused(db, replace(POLICY, abort_empty_transactions=True)) == [DDL]


@pytest.mark.parametrize(
    ("statement", "state", "seconds", "offends"),
    [
        ("SELECT * FROM orders", "active", 30, True),
        ("SELECT * FROM orders", "active", 29.9, False),
        ("SELECT * FROM orders", "waiting", 99, False),
        ("SELECT * FROM orders", "idle_in_transaction", 99, False),
        ("SELECT COUNT(*), pg_catalog.lower(`a`) FROM (SELECT * FROM t) s WHERE `b` IN (?, …)", "active", 99, True),
        ("SELECT transfer(id) FROM orders", "active", 99, False),
        ("SELECT shop.count(id) FROM orders", "active", 99, False),
        ("SELECT `shop`.`count` (id) FROM orders", "active", 99, False),
        ("SELECT shop . count(id) FROM orders", "active", 99, False),
        ("SELECT * FROM orders WHERE a = …", "active", 99, False),
        ("SELECT * FROM orders FOR UPDATE", "active", 99, False),
        ("select * from orders for no key update", "active", 99, False),
        ("SELECT * FROM orders LOCK IN SHARE MODE", "active", 99, False),
        ("SELECT * FROM orders INTO OUTFILE ?", "active", 99, False),
        ("WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", "active", 99, False),
    ],
)
def test_only_a_plain_running_select_past_the_limit_offends(statement, state, seconds, offends):
    db = snapshot([session(OTHER, statement, state, seconds)])
    assert bool(accused(db)) == offends
    assert accused(db, Policy()) == []


def test_the_time_runs_from_the_pile_up_and_not_from_the_start_of_the_ddl():
    assert verdicts(lasting(0, 9.9, 10)) == [None, None, "cancel"]


def test_the_time_starts_again_when_the_crowd_thins():
    assert verdicts(lasting(0, 9, 10, 19, 20) | {9: pile_up(CROWD[:1], seconds=109)}) == [*[None] * 4, "cancel"]


@pytest.mark.parametrize("change", [{"seconds": 5}, {"statement": "DROP TABLE orders"}, {"user": "other"}])
def test_another_statement_in_the_same_session_starts_afresh(change):
    assert verdicts(lasting(0) | {10: pile_up(**{"seconds": 110, **change})}) == [None, None]


def test_a_look_that_misses_the_waits_keeps_the_time_but_never_acts():
    blind = replace(pile_up(seconds=110), locks=Locks({"metadata": 4}))
    assert verdicts(lasting(0, 10, 11) | {10: blind}) == [None, None, "cancel"]


def test_the_rate_limit_holds_for_a_minute():
    assert verdicts(lasting(0, 10, 19.9, 20), attempts=[-40, -1]) == [None, "rate_limited", "rate_limited", "cancel"]


def test_a_statement_that_is_slow_to_stop_is_not_cancelled_at_every_look():
    look = Look(pile_up(), 100, 100)
    case = replace(follow({}, look, POLICY)[DDL], since=0)
    assert verdict(replace(case, tried_at=99), look, POLICY, []) is None
    assert verdict(replace(case, tried_at=100 - RETRY_SECONDS), look, POLICY, []) == "cancel"


@given(st.dictionaries(st.integers(0, 40), st.integers(1, 5), max_size=25), st.booleans())
def test_a_cancel_needs_kill_and_an_unbroken_record_of_t_seconds(crowds, kill):
    times = sorted(crowds)
    history = {at: pile_up(tuple(range(10, 10 + crowds[at])), seconds=100 + at) for at in times}
    for at, due in zip(times, verdicts(history, replace(POLICY, kill=kill)), strict=True):
        if due:
            assert due == ("cancel" if kill else "reported")
            start = max(earlier for earlier in times if earlier <= at - 10)
            assert all(crowds[one] >= 3 for one in times if start <= one <= at)


def test_the_remedy_of_another_queue_behind_the_same_root_is_not_advised():
    ddl = [session(DDL, ALTER), session(OTHER, "DROP TABLE rest")]
    db = snapshot(ddl, wait((DDL,), HOLDER), wait(CROWD, DDL), wait((OTHER,), HOLDER), wait((20, 21, 22), OTHER))
    first = {one.session.id: one.first_remedy.statement for one in offences(db, POLICY)}
    assert first == {DDL: f"KILL QUERY {DDL};", OTHER: f"KILL {HOLDER};"}
