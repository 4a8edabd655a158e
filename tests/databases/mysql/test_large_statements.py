"""However large a crowd's statements, a snapshot parses a bounded amount of them."""

from contextlib import closing

import pytest

from poolwatch.config.targets import parse_db
from poolwatch.databases import collecting, statements
from poolwatch.databases.mysql import activity, collector
from poolwatch.databases.poller import Poller
from tests.databases.mysql.looking import look, roots, skipped
from tests.staging.mysql import LARGE_STATEMENTS, METADATA_WAIT

CROWD = 40
BUDGET = 20_000  # As little for each of these as the real one is for each of 2,000.


@pytest.fixture
def parsed(monkeypatch):
    lengths, redact = [], activity.redact
    monkeypatch.setattr(statements, "PARSE_BUDGET", BUDGET)
    monkeypatch.setattr(
        activity, "redact", lambda raw, *rest, **more: lengths.append(len(raw)) or redact(raw, *rest, **more)
    )
    return lengths


def crowd_behind_an_alter(stage, statement):
    scene = stage.pile_up(readers=0)
    stage.wait_for_state([stage.send(statement(n)) for n in range(1, CROWD + 1)], METADATA_WAIT)
    return scene


@pytest.mark.parametrize("shape", LARGE_STATEMENTS)
def test_counts_roots_and_core_tables_are_whole_within_the_budget(sighted, parsed, shape):
    scene = crowd_behind_an_alter(sighted, LARGE_STATEMENTS[shape])
    core = ((sighted.schema, "orders"), (sighted.schema, "customers"))
    db = look(sighted.server, core_tables=core, slow_query_seconds=0)
    assert roots(db) == {(scene.holders[0], "metadata", "orders", CROWD + 1)}
    assert db.core_table_slow_queries_running == dict(zip(core, (CROWD + 1, 0), strict=True))
    assert sum(parsed) < 1.1 * BUDGET


def test_statements_too_unalike_to_read_leave_the_count_and_the_root_and_no_false_zero(sighted, parsed):
    scene = crowd_behind_an_alter(sighted, lambda n: LARGE_STATEMENTS["columns"](0).replace("SELECT", f"SELECT {n},"))
    db = look(sighted.server, core_tables=((sighted.schema, "customers"),), slow_query_seconds=0)
    assert db.locks.waiters["metadata"] == CROWD + 1
    assert [root.session_id for root in db.locks.roots] == scene.holders
    assert db.core_table_slow_queries_running == {}
    assert sum(parsed) < 1.1 * BUDGET


def test_a_snapshot_that_is_late_while_the_server_answers_is_not_an_outage(mysql, monkeypatch):
    overdue, read_summary = [], collector.read_summary
    with closing(Poller(parse_db(mysql.monitor_url))) as poller:
        assert poller.overdue().down.reason == "timeout"
        monkeypatch.setattr(
            collector,
            "read_summary",
            lambda *one, **more: overdue.append(poller.overdue()) or read_summary(*one, **more),
        )
        poller.collect(detail=False)
    assert (overdue[0].down, [(run.name, run.success) for run in overdue[0].collectors]) == (
        None,
        [("snapshot", False)],
    )


def test_a_late_snapshot_skips_the_crowds_statements_and_keeps_counts_and_roots(sighted, monkeypatch):
    monkeypatch.setattr(collecting, "LATE_SECONDS", 0)
    scene = sighted.pile_up(readers=2)
    db = look(sighted.server, detail=True, core_tables=((sighted.schema, "orders"),))
    assert skipped(db) == {"other_statements", "session_details", "clients"}
    assert roots(db) == {(scene.holders[0], "metadata", "orders", 3)}
    assert db.core_table_slow_queries_running == {}
