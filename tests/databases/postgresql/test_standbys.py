import pytest

from poolwatch.cli.main import main
from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.lock_tree import suspects
from tests.databases.mysql.looking import exposition
from tests.databases.readers import look_until, watching
from tests.servers.postgresql import postgresql_server, standby_of
from tests.staging.replicas import blocked_applier, frozen_replay, replayed_lock, replicated


@pytest.fixture(scope="module")
def standby(postgresql):
    with standby_of(postgresql) as server:
        yield server


@pytest.fixture
def replica(standby, stage, monkeypatch):
    monkeypatch.setattr(thresholds, "DB_REPLICATION_WARNING_SECONDS", 0)
    with replicated(stage, standby) as replica:
        yield replica


def test_each_has_its_role_and_a_standby_that_keeps_up_is_not_blocked(stage, replica):
    with watching(stage.monitor_url, replica.monitor_url) as look:
        seen = look()
    primary, standby = map(exposition, seen.snapshots)
    assert seen.kinds == []
    assert (primary.value("db_role", role="primary"), primary.value("db_read_only")) == (1, 0)
    assert (standby.value("db_role", role="replica"), standby.value("db_read_only")) == (1, 1)
    assert [one.value("db_replication_blocked_seconds") for one in (primary, standby)] == [None, 0]


@pytest.mark.parametrize("scene", [frozen_replay, blocked_applier])
def test_the_query_that_holds_up_replay_is_named_and_its_remedy_works(stage, replica, scene):
    report = scene(stage, replica)
    replica.session("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT * FROM customers")  # It came later.
    with watching(replica.monitor_url) as look:
        seen = look_until(look, "replication-blocked")
        (finding,), metrics = seen.troubles, exposition(*seen.snapshots)
        assert f"behind session {report}, idle in a transaction" in finding.story
        assert metrics.value("db_replication_blocked_seconds") > 0
        assert metrics.value("db_replication_blocker_session_id") == report
        (step,) = finding.steps
        replica.execute(step.statement)
        look_until(look)


def test_an_older_snapshot_in_another_database_leaves_only_suspects(stage, replica, reader_of):
    with replica.server.connect("app") as elsewhere:
        elsewhere.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        report = frozen_replay(stage, replica)
        db = reader_of(replica.monitor_url).snapshot()
        assert (db.locks.waiters["recovery"], db.locks.roots) == (1, ())
        assert {one.id for one in suspects(db)} == {report, elsewhere.info.backend_pid}


def test_a_replayed_lock_points_to_the_primary_and_offers_nothing_to_end(stage, replica):
    replayed_lock(stage, replica)
    with watching(replica.monitor_url) as look:
        (finding,) = look_until(look, "lock-pile-up").troubles
    assert "behind a lock replayed from the primary" in finding.story
    assert f":{stage.server.port}`" in finding.story
    assert [step.statement for step in finding.steps] == [""]


def test_a_database_that_turns_read_only_is_a_finding_but_the_monitors_own_setting_is_not(stage, reader_of):
    assert reader_of(f"{stage.monitor_url}&options=-cdefault_transaction_read_only%3Don").snapshot().read_only is False
    with watching(stage.monitor_url) as look:
        assert look().kinds == []
        stage.execute("ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
        try:
            look_until(look, "turned-read-only")
        finally:
            stage.execute("ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")
            look_until(look)


@pytest.mark.slow
def test_a_version_that_is_too_old_is_refused_at_the_start(capsys):
    with postgresql_server(flavour="postgresql-13") as server:
        assert main(["check", "--db", server.monitor_url]) == 1
    assert "poolwatch reads 14 and newer" in capsys.readouterr().out


def test_an_older_transaction_that_had_no_snapshot_when_replay_stopped_is_not_suspected(stage, replica, reader_of):
    replica.session("BEGIN", "SELECT 1")
    report = frozen_replay(stage, replica)
    db = reader_of(replica.monitor_url).snapshot()
    assert ([one.session_id for one in db.locks.roots], suspects(db)) == ([report], [])
