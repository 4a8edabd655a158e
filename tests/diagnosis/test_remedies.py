"""The order of remedies, on made-up snapshots. tests/remedies has their costs, on real servers."""

from dataclasses import replace
from itertools import product

import pytest

from poolwatch.databases.mysql.forms import form_of
from poolwatch.databases.postgresql import forms as postgresql_forms
from poolwatch.databases.statements import with_statement
from poolwatch.model.database import Cost, LockWait, Session
from tests.diagnosis.snapshots import server
from tests.remedies.scenes import plan

ALTER = "ALTER TABLE t ADD x INT"
IDLE = Session(1, "app", "idle_in_transaction")
WROTE = {"cancel_aborts": "transaction"}


def running(id, statement, state="active", **fields):
    session = Session(id, "app", state, form=form_of(statement), top_level=True)
    return replace(with_statement(session, statement), **fields)


def wait(sessions, *blockers, kind="metadata"):
    return LockWait(kind, "s", "t", sessions, 9.0, blockers)


def behind(root, ddl):
    return plan(server([root, ddl], [wait((2,), 1), wait((3, 4), 2)]))


@pytest.mark.parametrize(
    ("root", "ddl", "advised"),
    [
        (IDLE, {}, ["KILL QUERY 2;", "KILL 1;"]),
        (IDLE, {"top_level": None}, ["KILL QUERY 2;", "KILL 1;"]),
        (IDLE, WROTE, ["KILL QUERY 2;", "KILL 1;"]),
        (IDLE, {"top_level": False}, ["KILL 1;", "KILL QUERY 2;"]),
        (IDLE, {"system": True}, ["KILL 1;"]),
        (replace(IDLE, system=True), {}, ["KILL QUERY 2;", ""]),
        (running(1, "SELECT a FROM t"), WROTE, ["KILL QUERY 1;", "KILL QUERY 2;", "KILL 1;"]),
        (running(1, "SELECT a FROM t", is_backup=True), WROTE, ["KILL QUERY 2;", "KILL QUERY 1;", "KILL 1;"]),
        (running(1, "REPAIR TABLE t"), {}, ["KILL QUERY 2;", "", "KILL QUERY 1;"]),
    ],
)
def test_the_cheapest_comes_first_and_replication_is_never_touched(root, ddl, advised):
    assert [one.statement for one in behind(root, running(2, ALTER, "waiting", **ddl))] == advised


def test_a_waiting_ddl_is_not_offered_where_a_running_one_also_stops_everyone():
    sessions = [running(1, ALTER), running(2, ALTER, "waiting")]
    assert [one.statement for one in plan(server(sessions, [wait((2,), 1), wait((3, 4), 1, 2)]))] == ["KILL QUERY 1;"]


def test_a_remedy_that_is_not_enough_alone_says_so():
    sessions = [IDLE, replace(IDLE, id=5), running(2, ALTER, "waiting"), running(6, ALTER, "waiting")]
    found = plan(server(sessions, [wait((2, 6), 1, 5), wait((3, 4), 2, 6)]))
    assert ["Another waiting statement" in one.effect for one in found] == [True, True, False, False]
    assert ["must also let go" in one.effect for one in found] == [False, False, True, True]


def test_a_form_that_is_proven_only_while_it_waits_is_not_harmless_once_it_runs():
    found = plan(server([running(1, "LOCK TABLES t WRITE")], [wait((3,), 1)]))
    assert {one.cost for one in found} == {Cost.HALF_DONE}


def test_ending_a_session_that_holds_a_global_lock_is_more_than_a_rollback():
    (remedy,) = plan(server([IDLE], [wait((3,), 1, kind="global")]))
    assert (remedy.cost, "such as a backup" in remedy.effect) == (Cost.HALF_DONE, True)


def test_a_cancel_is_harmless_only_if_nothing_at_all_is_in_doubt():
    def is_harmless(statement, top_level, scope, is_backup):
        ddl = running(2, statement, "waiting", top_level=top_level, cancel_aborts=scope, is_backup=is_backup)
        return any(not one.loses_work for one in behind(IDLE, ddl))

    scopes = ("statement", "empty_transaction", "transaction")
    contexts = product((ALTER, "ALTER VIEW v AS SELECT ?"), (True, False, None), scopes, (True, False))
    assert [one for one in contexts if is_harmless(*one)] == [(ALTER, True, "statement", False)]


CLEARING = [
    "DROP TABLE IF EXISTS t",
    "DROP VIEW v",
    "DROP INDEX i",
    "TRUNCATE t",
    "ALTER TABLE t RENAME TO old",
    "ALTER TABLE t DROP CONSTRAINT t_pkey",
    "ALTER TABLE t ADD x INT, DROP y",
]


@pytest.mark.parametrize(
    ("statement", "form"),
    [
        *((one, form_of(one)) for one in (*CLEARING, "RENAME TABLE t TO old", "ALTER TABLE t CHANGE x old INT")),
        *((one, postgresql_forms.form_of([one])) for one in (*CLEARING, "ALTER TABLE t SET SCHEMA old")),
    ],
)
def test_what_clears_the_way_for_a_script_is_cancelled_only_after_the_script_is_stopped(statement, form):
    end, cancel = behind(IDLE, running(2, statement, "waiting", form=form))
    assert (end.statement, cancel.cost) == ("KILL 1;", Cost.HALF_DONE)
    assert "stop the script first" in cancel.cleanup
