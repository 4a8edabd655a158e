import time
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from poolwatch.cli.main import main
from poolwatch.config.targets import parse_db
from poolwatch.databases.pgbouncer.pools import pools_from
from poolwatch.databases.poller import Poller
from poolwatch.databases.postgresql import connection
from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from poolwatch.errors import ConfigError
from poolwatch.metrics.catalogue import database_families
from poolwatch.metrics.connection_pools import CONNECTION_POOLS
from poolwatch.model.application import ApplicationSnapshot, Checkout, ConnectionPoolSnapshot, ServerSession
from poolwatch.model.labels import MAX_NAMES
from tests.databases.mysql.looking import exposition
from tests.databases.readers import look_until, watching
from tests.servers.postgresql import APP_PASSWORD, MONITOR_PASSWORD
from tests.staging.pgbouncer import POOL_SIZE, pooled
from tests.staging.postgresql import staged


@pytest.fixture
def scene(postgresql):
    with staged(postgresql) as stage, pooled(stage) as scene:
        yield scene


@pytest.fixture
def look(scene):
    with watching(f"pooler={scene.pooler.monitor_url}", f"main={scene.stage.monitor_url}") as look:
        yield look


def test_a_calm_pool_has_its_gauges_and_nothing_that_the_pooler_does_not_tell(scene, look):
    scene.client("BEGIN", "SELECT 1")
    scene.client("SELECT 1")
    seen = look()
    metrics = exposition(*seen.snapshots)
    figures = {
        family.name.removeprefix("poolwatch_connection_pool_"): [(one.labels, one.value) for one in family.samples]
        for family in text_string_to_metric_families(metrics.text)
        if "connection_pool" in family.name
    }
    expected = {"in_use": 1, "idle": 1, "max": 5, "utilization_ratio": 0.2, "waiters": 0, "oldest_waiter_seconds": 0}
    assert figures == {name: [({"pool": f"pooler/{scene.stage.database}/app"}, n)] for name, n in expected.items()}
    assert metrics.value("db_role", target="pooler", role="pooler") == metrics.value("db_up", target="pooler") == 1
    assert metrics.value("db_connections_max", target="pooler") == 500
    assert seen.kinds == []

    own = list(CONNECTION_POOLS.families([ConnectionPoolSnapshot("own", 1)], 0))
    (waiters,) = (one for one in database_families(seen.snapshots, own) if one.name.endswith("pool_waiters"))
    assert len(waiters.samples) == 2


def test_a_locks_story_runs_from_the_applications_pool_through_the_pooler_to_the_root(scene, look):
    holder = scene.behind_a_lock(queued=65)
    seen = look_until(look, "lock-pile-up", "pooler-behind-lock")
    cause, effect = seen.troubles
    assert (cause.subject, cause.role, effect.role) == ("main", "cause", "effect")
    assert cause.story.startswith(f"65 clients wait in the pooler for pool `pooler/{scene.stage.database}/app`.")
    assert f"behind session {holder}, idle in a transaction" in cause.story
    assert exposition(*seen.snapshots).value("connection_pool_waiters") == 65

    now, far_end = time.monotonic(), ServerSession(f"127.0.0.1:{scene.pooler.port}", scene.clients[0].info.backend_pid)
    full = {"in_use": 1, "max_size": 1, "utilization": 1.0, "waiters": 9, "oldest_waiter_at": now - 8}
    pool = ConnectionPoolSnapshot("own", 1, checkouts=(Checkout(now - 9, "shop.py:1", far_end),), **full)
    reading = Reading(now, ApplicationSnapshot(connection_pools=(pool,)))
    found = diagnose(Observation([reading], DatabaseReading(seen.snapshots, reading, now)))
    assert [(one.subject, one.role) for one in found] == [("main", "cause"), ("own", "effect"), ("pooler", "effect")]


def test_idle_transactions_that_fill_the_pool_are_the_cause_and_alone_it_asks_for_the_server(scene, look):
    scene.behind_idle_transactions(queued=10)
    (finding,) = look_until(look, "pooler-idle-transactions").troubles
    assert f"{POOL_SIZE} of its server connections are idle in a transaction on `main`" in finding.story
    assert {"Most last ran `SELECT * FROM customers`.", "Their clients are `billing`."} <= set(finding.evidence)
    with watching(scene.pooler.monitor_url) as alone:
        (finding,) = look_until(alone, "pooler-full").troubles
    assert f"the server at `127.0.0.1:{scene.stage.server.port}`" in finding.needs


def test_slow_queries_that_fill_the_pool_are_named(scene, look):
    scene.crowd(POOL_SIZE + 2, "SELECT pg_sleep(600)", queued=2)
    (finding,) = look_until(look, "pooler-slow-queries").troubles
    assert "Most run `SELECT pg_sleep(?)`." in finding.evidence


def test_a_paused_pool_is_told_from_one_that_cannot_reach_its_server(scene, look):
    scene.client("SELECT 1")
    scene.pooler.execute(f"PAUSE {scene.stage.database}")
    scene.crowd(2, queued=2)
    look_until(look, "pooler-paused")
    scene.stage.server.execute(f"ALTER DATABASE {scene.stage.database} CONNECTION LIMIT 0")
    scene.pooler.execute(f"RESUME {scene.stage.database}")
    look_until(look, "pooler-cannot-connect")


def test_check_says_what_to_do_with_each_mistaken_url(scene, capsys):
    pooler, server = scene.pooler, scene.stage.server
    for url, code, advice in (
        (pooler.monitor_url, 0, "pgbouncer 1."),
        (pooler.url(scene.stage.database, "monitor", MONITOR_PASSWORD), 3, "This address is a pooler's"),
        (pooler.url("pgbouncer", "monitor", MONITOR_PASSWORD), 1, "write the URL with pgbouncer://"),
        (f"pgbouncer://app:{APP_PASSWORD}@127.0.0.1:{pooler.port}", 1, "add this user to stats_users"),
        (f"pgbouncer://monitor:{MONITOR_PASSWORD}@127.0.0.1:{server.port}", 1, "this is not PgBouncer"),
    ):
        assert main(["check", "--db", url]) == code
        assert advice in capsys.readouterr().out


def test_queueing_in_a_pooler_that_was_given_as_a_server_is_not_the_servers_outage(scene, monkeypatch, caplog):
    scene.behind_idle_transactions(queued=0)
    monkeypatch.setattr(connection, "REPLY_SECONDS", 0.2)
    monkeypatch.setattr(connection, "_MAX_PID", 0)  # One made-up id in a thousand could be a real one.
    with closing(Poller(parse_db(scene.pooler.url(scene.stage.database)))) as poller:
        down = poller.collect(detail=False).down
    assert down.reason == "error"
    assert "pgbouncer://" in down.detail
    assert "pgbouncer://" in caplog.text


def test_a_url_defaults_to_the_poolers_port_and_takes_no_database():
    assert parse_db("pgbouncer://monitor@127.0.0.1").name == "127.0.0.1:6432"
    assert parse_db("pgbouncer://monitor@127.0.0.1:7/pgbouncer?sslmode=require").name == "127.0.0.1:7"
    with pytest.raises(ConfigError, match="takes no database"):
        parse_db("pgbouncer://monitor@127.0.0.1/shop")


def row(user, **figures):
    counts = dict.fromkeys(("sv_active", "sv_idle", "sv_used", "sv_tested", "cl_waiting", "maxwait", "maxwait_us"), 0)
    return {"database": "shop", "user": user, **counts, **figures}


@pytest.mark.parametrize(
    ("database", "user", "size"),
    [
        ({"pool_size": 20, "reserve_pool": 5, "max_connections": 0}, {}, 25),
        ({"pool_size": 20, "reserve_pool_size": 5, "max_connections": 8}, {"pool_size": ""}, 8),
        ({"pool_size": 20}, {"pool_size": "        3", "max_user_connections": 0}, 3),
        ({"pool_size": 0, "reserve_pool": 5}, {}, None),
    ],
)
def test_a_pools_size_is_the_tightest_of_its_limits(database, user, size):
    (pool,) = pools_from("p", [row("app")], [{"name": "shop", **database}], [{"name": "app", **user}], [], 0)
    assert pool.max_size == size


def test_beyond_the_cap_the_quietest_pools_fold_into_one():
    rows = [row(f"user{number}", sv_active=1, cl_waiting=number) for number in range(MAX_NAMES + 3)]
    pools = {one.name: one for one in pools_from("p", rows, [], [], [], 0)}
    assert (len(pools), pools["p/__other__"].in_use, pools["p/__other__"].waiters) == (MAX_NAMES + 1, 3, 0 + 1 + 2)
