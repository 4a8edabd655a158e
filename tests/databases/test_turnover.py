"""When a row's holder is named, at the boundaries that real servers cannot be held to."""

from dataclasses import replace

import pytest

from poolwatch.databases.history import History
from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.turnover import Turnover
from poolwatch.model.database import DatabaseSnapshot, LockErrors, LockWait, Session, Transaction


def queue(holder, waiters, *, state="active", seconds=0, waited=40, transaction=0, named=True, **fields):
    blame = {"blockers" if named else "suspects": (holder,)}
    locks = locks_from([LockWait("row", "shop", "orders", tuple(waiters), waited, **blame)], ["row"])
    transactions = {one: Transaction(one, 0) for one in waiters} | {holder: Transaction(transaction or holder, 0)}
    sessions = {holder: Session(holder, "app", state, seconds)}
    return DatabaseSnapshot("db", sessions=sessions, locks=replace(locks, transactions=transactions), **fields)


def verdicts(*looks):
    """For each (time, snapshot): the root's id, a hot row's turnover as text, or None."""
    turnover, found = Turnover(patience=1), []
    for now, db in looks:
        locks = turnover.judge(db, now).locks
        hot = [f"{wait.turnover:g}/s" for wait in locks.waits if wait.turnover]
        found.append(next(iter([root.session_id for root in locks.roots] + hot), None))
    return found


def test_a_busy_holder_is_named_once_it_has_been_seen_to_hold_on_whatever_its_statements_age():
    db = queue(1, range(2, 20), seconds=40)
    assert verdicts((0, db), (0.9, db), (1, db)) == [None, None, 1]


@pytest.mark.parametrize(("idle", "step", "verdict"), [(1, 0, 1), (1, 1, None), (2, 1, 1)])
def test_an_idle_holder_is_named_at_once_unless_the_clock_may_only_just_have_ticked(idle, step, verdict):
    db = queue(1, [2], state="idle_in_transaction", seconds=idle, idle_error_seconds=step)
    assert verdicts((0, db)) == [verdict]


def test_the_same_session_in_its_next_transaction_is_another_holder():
    assert verdicts((0, queue(1, [2, 3])), (2, queue(1, [3, 4], transaction=99))) == [None, "0.5/s"]


def test_slow_turns_stay_a_hot_row_until_one_holder_has_kept_it_for_ten_seconds():
    slow = queue(2, range(3, 20))
    looks = (0, queue(1, range(2, 20))), (2, slow), (11, slow), (12, slow)
    assert verdicts(*looks) == [None, "0.5/s", "0.5/s", 2]


def test_a_brief_wait_in_the_last_scrape_does_not_make_a_stuck_holder_a_hot_row():
    stuck = queue(5, range(6, 40))
    assert verdicts((0, queue(1, [2])), (15, stuck), (16, stuck)) == [None, None, 5]


def test_a_look_that_could_not_read_the_waits_does_not_start_a_hold_afresh():
    db = queue(1, [2])
    assert verdicts((0, db), (5, DatabaseSnapshot("db")), (10, db)) == [None, None, 1]


def test_a_holder_whose_transaction_is_unknown_is_not_taken_for_the_same_one_later():
    db = queue(1, [2])
    db = replace(db, locks=replace(db.locks, transactions={}))
    assert verdicts((0, db), (5, db)) == [None, None]


def test_with_no_root_a_row_is_hot_only_if_every_suspect_has_let_go_and_waiters_did_not_just_time_out():
    first = 0, queue(1, [2, 3, 4], named=False, lock_wait_timeouts=0)
    assert verdicts(first, (1, queue(2, [4], named=False))) == [None, "2/s"]
    assert verdicts(first, (1, queue(1, [4], named=False))) == [None, None]
    assert verdicts(first, (1, queue(9, [4], named=False, lock_wait_timeouts=2))) == [None, None]


def test_lock_errors_are_those_of_the_last_minute_and_a_restart_is_no_storm():
    history = History()

    def errors(now, deadlocks):
        return history.add_to(DatabaseSnapshot("db", deadlocks=deadlocks), now).recent_lock_errors

    assert errors(0, 500) is None
    assert errors(30, 600) == LockErrors(100, 0, 30)
    assert errors(90, 601) == LockErrors(1, 0, 60)
    assert errors(100, 3) is None
    assert errors(1000, 900) is None
