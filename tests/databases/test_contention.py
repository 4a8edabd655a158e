"""Hot rows and storms, on each engine."""

import json

import pytest

from poolwatch.cli.main import main
from poolwatch.diagnosis import thresholds
from tests.conftest import MYSQL_FLAVOURS
from tests.databases.mysql.looking import exposition, roots
from tests.databases.readers import look_until, watching
from tests.staging import mysql, postgresql
from tests.staging.contention import deadlock_storm, hot_row, lock_timeout_storm


@pytest.fixture(params=[*MYSQL_FLAVOURS, "postgresql"])
def stage(request, shared_mysql):
    if request.param == "postgresql":
        staged = postgresql.staged(request.getfixturevalue("postgresql"))
    else:
        staged = mysql.staged(shared_mysql(request.param))
    with staged as stage:
        yield stage


def url_of(stage):
    return getattr(stage, "monitor_url", stage.server.monitor_url)


def test_a_hot_row_is_named_with_its_statement_and_turnover_and_nobody_is_blamed(stage, capsys):
    stage.session("BEGIN", "UPDATE customers SET n = 1")  # Older, idle and innocent.
    with hot_row(stage, clients=40, hold_seconds=0.08), watching(url_of(stage)) as look:
        seen = look_until(look, "hot-row")
        assert [roots(look().snapshots[0]) for _ in range(3)] == [set()] * 3
        main(["blockers", "--db", url_of(stage)])
    (finding,), metrics = seen.troubles, exposition(*seen.snapshots)
    assert "orders`" in finding.headline
    assert finding.evidence == ("The commonest statement is `UPDATE orders SET n = n + ? WHERE id = ?`.",)
    assert not any(step.statement for step in finding.steps)
    assert metrics.value("db_hot_row_waiters", table="orders") >= 10
    assert metrics.value("db_hot_row_turnover", table="orders") > 0
    assert metrics.value("db_hot_row_wait_seconds", table="orders") > 1
    assert not metrics.series("db_remedy_session_id")
    text = capsys.readouterr().out
    assert "HOT ROW" in text
    assert not [word for word in ("ROOT", "KILL", "pg_terminate_backend") if word in text]


def test_one_run_of_blockers_names_a_stuck_holder_beside_a_hot_row_of_the_same_table(stage, capsys):
    holder = stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")
    waiters = stage.row_waiters(3)
    with hot_row(stage, clients=20, row=2):
        main(["blockers", "--json", "--db", url_of(stage)])
    (target,) = json.loads(capsys.readouterr().out)["targets"]
    assert {one["session_id"] for one in target["remedies"]} == {holder}
    assert (target["tree"][0]["sessions"], target["tree"][0]["held_up"]) == ([holder], len(waiters))


def test_a_storm_of_deadlocks_is_a_finding(stage):
    if stage.server.flavour == "mysql-5.7":
        pytest.skip("it does not count a deadlock whose victim closed the cycle")
    if hasattr(stage, "database"):
        stage.execute(f"ALTER DATABASE {stage.database} SET deadlock_timeout = '20ms'")
    with watching(url_of(stage)) as look:
        assert look().kinds == []
        with deadlock_storm(stage):
            (finding,) = look_until(look, "deadlock-storm").troubles
    assert "same order" in finding.steps[-1].text


def test_a_storm_of_timeouts_is_a_finding_though_too_few_wait_for_a_pile_up(any_mysql):
    with mysql.staged(any_mysql) as stage, watching(any_mysql.monitor_url) as look:
        assert look().kinds == []
        with lock_timeout_storm(stage, clients=8):
            (finding,) = look_until(look, "lock-timeout-storm").troubles
    assert finding.role == "cause"


def test_a_crowd_behind_a_standing_deadlock_is_no_hot_row_and_one_look_says_so(request, capsys, monkeypatch):
    monkeypatch.setattr(thresholds, "DB_LOCK_WAIT_SECONDS", 600)
    with postgresql.staged(request.getfixturevalue("postgresql")) as stage:
        stage.execute(f"ALTER DATABASE {stage.database} SET deadlock_timeout = '10min'")
        bump = "UPDATE orders SET n = n + 1 WHERE id = {}".format
        one, other = (stage.session("BEGIN", bump(row)) for row in (1, 2))
        stage.block(bump(2), session=one)
        stage.block(bump(1), session=other)
        stage.row_waiters(10)
        with watching(stage.monitor_url) as look:
            (finding,) = look().troubles
            main(["blockers", "--db", stage.monitor_url])
            monkeypatch.setattr(thresholds, "DB_LOCK_WAIT_SECONDS", 0)
            (lasting,) = look_until(look, "lock-pile-up").troubles
    assert "pg_cancel_backend" in lasting.steps[0].statement
    assert finding.kind == "deadlock-storm"
    assert finding.story.startswith("2 sessions are deadlocked now, and 12 wait for rows.")
    assert f"DEADLOCK, sessions {min(one, other)}, {max(one, other)} wait" in capsys.readouterr().out
