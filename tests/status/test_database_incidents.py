"""The same diagnosis on real MySQL and PostgreSQL, each in its own words."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from prometheus_client import CollectorRegistry
from sqlalchemy import create_engine

import poolwatch
from tests.staging.mysql import staged
from tests.status.looking import kinds, scene, status, status_when

pytestmark = pytest.mark.usefixtures("impatient")

WORDS = {
    "mysql": ("KILL QUERY {};", "KILL {};"),
    "postgresql": ("SELECT pg_cancel_backend({});", "SELECT pg_terminate_backend({});"),
}


@pytest.fixture(params=WORDS)
def engine(request):
    return request.getfixturevalue(request.param), *WORDS[request.param]


def workers_wait_for_a_lock(answer):
    return answer["findings"] and re.match(r"\d+ of 80 workers .*; (49 of )?its 50", answer["findings"][0]["story"])


def test_the_metadata_lock_is_told_in_one_sentence_and_its_first_remedy_ends_it(engine):
    database, cancel, terminate = engine
    with scene("metadata-lock", database) as (stage, server):
        stage.begin()
        answer = status_when(server, workers_wait_for_a_lock)
        top, (root, alter, *_) = answer["findings"][0], answer["databases"][0]["lock_tree"]

        assert root["id"] == stage.root_session
        assert alter["statement"].startswith("ALTER TABLE orders")
        assert re.fullmatch(
            r"\d+ of 80 workers of `web` wait for pool `main`; 49 of its 50 connections wait for a metadata lock on "
            rf"`[\w.]+\.orders`, behind an ALTER, behind session {root['id']}, idle in a transaction for [\d.]+ s, "
            r"checked out at `metadata_lock\.py:\d+`\. (The holder of that connection .* \(process \d+\)\. )?"
            + re.escape(
                f"To release it: `{cancel.format(alter['id'])}`, which loses nothing; "
                f"or `{terminate.format(root['id'])}`, which rolls work back."
            ),
            top["story"],
        )
        assert [finding["role"] for finding in answer["findings"]].count("cause") == 1
        assert answer["oldest_checkouts"][0]["state"] in ("idle_in_transaction", "waiting")
        assert not re.search(r"id = \d", str(answer)), "a statement kept its literal"

        database.execute(top["steps"][0]["statement"])
        status_when(server, lambda answer: "lock-pile-up" not in kinds(answer))


def test_a_running_alter_is_itself_the_root(engine):
    database, cancel, _ = engine
    with scene("metadata-lock/running-alter", database) as (stage, server):
        stage.begin()
        top = status_when(server, workers_wait_for_a_lock)["findings"][0]

    assert f"behind session {stage.root_session}, running an ALTER for" in top["story"]
    assert [step["statement"] for step in top["steps"]] == [cancel.format(stage.root_session)]


def test_the_healthy_control_has_no_finding(engine):
    with scene("healthy", engine[0]) as (_, server):
        answer = status(server)
    assert (answer["verdict"], answer["findings"]) == ("ok", [])
    assert answer["databases"][0]["connections"] > 0


def test_stock_mariadb_admits_that_it_cannot_see_the_root(shared_mysql):
    mariadb = shared_mysql("mariadb")
    with (
        staged(mariadb) as stage,
        poolwatch.serve("127.0.0.1:0", registry=CollectorRegistry(), db=mariadb.monitor_url) as server,
    ):
        assert status(server)["verdict"] == "blind"
        pile = stage.pile_up(readers=8)
        answer = status_when(server, lambda answer: "lock-pile-up" in kinds(answer))

    top = answer["findings"][0]
    assert f"`{stage.schema}.orders`, probably behind an ALTER, behind a session that cannot be seen" in top["story"]
    assert top["steps"][0]["statement"] == f"KILL QUERY {pile.ddl};"
    assert f"session {pile.holders[0]} (idle in a transaction" in " ".join(top["evidence"])
    assert "private-default" not in str(answer)


@pytest.mark.parametrize(
    ("statement", "kind"), [("SELECT SLEEP(120)", "slow-database"), ("SELECT 1", "connection-leak")]
)
def test_a_slow_database_and_a_leak_are_told_apart(mysql, statement, kind):
    registry = CollectorRegistry()
    url = mysql.app_url.replace("mysql:", "mysql+pymysql:")
    pool = poolwatch.watch(create_engine(url, pool_size=2, max_overflow=0, pool_timeout=120), "main", registry=registry)
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(3))
        server = stack.enter_context(poolwatch.serve("127.0.0.1:0", registry=registry, db=mysql.monitor_url))
        for connection in [pool.connect(), pool.connect()]:
            session = connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar_one()
            running = threads.submit(connection.exec_driver_sql, statement)
            stack.callback(connection.invalidate)
            stack.callback(running.exception)
            stack.callback(mysql.execute, f"KILL {session}")
        threads.submit(lambda: pool.connect().invalidate())
        top = status_when(server, lambda answer: kinds(answer)[:1] not in ([], ["long-holds"]))["findings"][0]

    assert top["kind"] == kind
    assert any("`test_database_incidents.py:" in line for line in top["evidence"])
