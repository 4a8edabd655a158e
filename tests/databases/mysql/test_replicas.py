import pytest

from poolwatch.diagnosis import thresholds
from tests.conftest import MYSQL_FLAVOURS
from tests.databases.mysql.looking import TURN_ON_AND_OFF, exposition, look, set_globally
from tests.databases.readers import look_until, watching
from tests.servers.mysql import primary_and_replica
from tests.servers.processes import wait_until
from tests.staging.mysql import staged
from tests.staging.replicas import blocked_applier, replicated

# Each flavour starts two servers of its own, and MySQL's take several seconds.
FLAVOURS = [pytest.param(one, marks=() if one == "mariadb" else pytest.mark.slow) for one in MYSQL_FLAVOURS]


@pytest.fixture(scope="module", params=FLAVOURS)
def pair(request):
    with primary_and_replica(request.param) as (primary, replica):
        replica.execute(TURN_ON_AND_OFF.get(request.param, ["DO 0"])[0])
        yield primary, replica


@pytest.fixture
def stages(pair, monkeypatch):
    monkeypatch.setattr(thresholds, "DB_REPLICATION_WARNING_SECONDS", 0)
    with staged(pair[0]) as primary, replicated(primary, pair[1]) as replica:
        yield primary, replica


def test_each_has_its_role_and_a_replica_that_keeps_up_is_not_blocked(stages):
    primary, replica = (exposition(look(stage.server)) for stage in stages)
    assert (primary.value("db_role", role="primary"), primary.value("db_read_only")) == (1, 0)
    assert (replica.value("db_role", role="replica"), replica.value("db_read_only")) == (1, 1)
    assert [one.value("db_replication_blocked_seconds") for one in (primary, replica)] == [None, 0]


def test_the_reader_that_blocks_the_applier_is_named_and_the_applier_is_never_offered(stages):
    reader = blocked_applier(*stages)
    with watching(stages[1].server.monitor_url) as look:
        seen = look_until(look, "replication-blocked")
    (finding,), metrics = seen.troubles, exposition(*seen.snapshots)
    assert f"behind session {reader}, idle in a transaction" in finding.story
    assert [step.statement for step in finding.steps] == [f"KILL {reader};"]
    assert metrics.value("db_replication_blocked_seconds") > 0
    assert metrics.value("db_replication_blocker_session_id", table="orders") == reader


def test_a_row_lock_that_blocks_the_applier_is_named(stages):
    primary, replica = stages
    reader = replica.session("BEGIN", "SELECT * FROM orders LOCK IN SHARE MODE")
    primary.execute("UPDATE orders SET n = 1")
    wait_until(
        lambda: exposition(look(replica.server)).value("db_replication_blocker_session_id", kind="row") == reader
    )


def test_a_server_that_turns_read_only_is_a_finding_and_one_that_always_was_is_not(any_mysql):
    with watching(any_mysql.monitor_url) as look:
        assert look().kinds == []
        with set_globally(any_mysql, "read_only", 1), watching(any_mysql.monitor_url) as newcomer:
            assert (look().kinds, newcomer().kinds) == (["turned-read-only"], [])
        assert look().kinds == []
