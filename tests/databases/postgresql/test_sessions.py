import time

import psycopg
import pytest
from prometheus_client.exposition import generate_latest

from poolwatch.databases.engine import QueryError
from poolwatch.metrics.catalogue import database_families
from tests.servers.http import Scrape
from tests.staging.postgresql import staged


def exported(db):
    class Registry:
        def collect(self):
            return database_families([db])

    return Scrape(generate_latest(Registry()).decode())


@pytest.fixture
def blind_url(postgresql):
    postgresql.execute("CREATE ROLE \"Blind\" LOGIN PASSWORD 'x'")
    yield postgresql.url("Blind", "x")
    postgresql.execute('DROP ROLE "Blind"')


def test_a_calm_server_reads_as_zero_and_its_lock_table_is_left_alone(stage, reader):
    db = reader.snapshot()
    assert db.connections_max == 650 - 3
    assert db.connections == len(stage.execute("SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"))
    assert (db.oldest_transaction_seconds, db.oldest_ddl_seconds, db.threads_running) == (0, 0, 0)
    assert set(db.locks.waiters.values()) == set(db.locks.oldest_wait_seconds.values()) == {0}
    assert all(source.available for source in db.sources)
    assert db.addresses == {f"127.0.0.1:{stage.server.port}"}
    ((state, last),) = stage.execute("SELECT state, query FROM pg_stat_activity WHERE usename = 'monitor'")
    assert state == "idle"
    assert "pg_stat_get_activity(NULL)" in last  # The list of sessions was its last query.


def test_in_detail_every_client_has_its_host_port_and_program(stage, reader):
    on_socket = stage.session()
    with psycopg.connect(stage.server.app_url, application_name="billing") as client:
        sessions = reader.snapshot(detail=True).sessions
        one = sessions[client.info.backend_pid]
        assert (one.host, one.client_port, one.program) == (
            "127.0.0.1",
            *client.execute("SELECT inet_client_port()").fetchone(),
            "billing",
        )
    assert sessions[on_socket].client_port == 0


def test_sessions_are_counted_by_user_and_state(stage, reader):
    stage.pile_up(2)
    stage.session()
    stage.block("SELECT pg_sleep(600)", "PgSleep")
    with pytest.raises(psycopg.errors.DivisionByZero):
        stage.run(stage.session("BEGIN"), "SELECT 1 / 0")
    db = reader.snapshot()
    counts = {state: count for (user, state), count in db.session_counts.items() if user == "app"}
    assert counts == {"idle": 1, "active": 1, "waiting": 3, "idle_in_transaction": 3}
    assert db.threads_running == 4


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Los_Angeles"])
def test_ages_are_right_in_any_time_zone(stage, reader_of, zone):
    stage.execute(f"ALTER DATABASE {stage.database} SET timezone = '{zone}'")
    began = time.monotonic()
    stage.block("SELECT pg_sleep(600)", "PgSleep")
    stage.pile_up(1)
    db = reader_of(stage.monitor_url).snapshot()
    assert time.monotonic() - began > db.oldest_transaction_seconds > db.oldest_idle_transaction_seconds
    assert db.oldest_idle_transaction_seconds > 0
    assert time.monotonic() - began > db.oldest_ddl_seconds > 0


def test_slow_queries_are_counted_for_each_core_table(stage, reader_of):
    stage.block("SELECT pg_sleep(600) FROM orders", "PgSleep")
    stage.block("SELECT pg_sleep(600), 'FROM customers' FROM public.orders", "PgSleep")
    core = (("public", "orders"), ("public", "customers"))
    db = reader_of(stage.monitor_url, slow_query_seconds=1e-6, core_tables=core).snapshot()
    assert db.slow_queries_running == 2
    assert db.core_table_slow_queries_running == {core[0]: 2, core[1]: 0}
    assert reader_of(stage.monitor_url, slow_query_seconds=600).snapshot().slow_queries_running == 0


def test_without_the_role_the_gap_is_flagged_and_nothing_hidden_reads_as_zero(stage, blind_url, reader_of):
    scene = stage.pile_up(3)
    reader = reader_of(blind_url)
    db = reader.snapshot()
    metrics = exported(db)
    assert metrics.value("db_source_available", source="sessions") == 0
    for hidden in ("sessions", "threads_running", "slow_queries_running", "oldest_ddl_seconds"):
        assert not metrics.series(f"db_{hidden}")
    assert db.oldest_transaction_seconds is db.oldest_idle_transaction_seconds is None
    assert db.connections == 8
    assert metrics.value("db_lock_waiters", kind="metadata") == 4
    assert metrics.value("db_root_blocker_session_id", table="orders", state="unknown") == scene.holders[0]
    assert metrics.value("db_waiting_ddl_session_id", table="orders") == scene.ddl

    stage.execute(*(source.fix for source in db.sources if not source.available))
    assert reader.snapshot().oldest_ddl_seconds > 0


def test_a_session_that_is_not_tracked_is_flagged_and_its_waits_still_count(stage, reader):
    stage.session("SET track_activities = off", "BEGIN", "LOCK orders", user="postgres")
    stage.crowd(2)
    db = reader.snapshot()
    assert [source.name for source in db.sources if not source.available] == ["activity"]
    assert db.oldest_transaction_seconds is None
    assert len(db.locks.roots[0].waiters) == 2


def test_no_literal_leaves_the_reader_even_when_the_server_cuts_a_statement_short(stage, reader):
    stage.session("BEGIN", "SELECT 'private', $a$private$a$, E'\\'private' /* private */")
    cut = stage.block(f"SELECT pg_sleep(600), '{'private' * 300}'", "PgSleep")
    db = reader.snapshot(detail=True)
    assert "private" not in repr(db)
    assert db.sessions[cut].statement == "SELECT pg_sleep(?), …"


def test_odd_names_and_another_databases_encoding_break_nothing(postgresql, reader_of):
    with staged(postgresql, "caf é", "ENCODING LATIN1 TEMPLATE template0") as stage:
        stage.create_table('bü"ch\ner')
        stage.session("BEGIN", 'LOCK "bü""ch\ner"')
        stage.block('TRUNCATE "bü""ch\ner"'.encode("latin-1"))
        db = reader_of(postgresql.monitor_url).snapshot(detail=True)
    assert all(run.success for run in db.collectors)
    assert exported(db).value("db_table_lock_waiters", schema="caf é.public", table='bü"ch\ner') == 1


@pytest.mark.parametrize(
    ("before", "statement", "kind", "aborts"),
    [
        ((), "ALTER TABLE orders ADD note text;", "ddl", "statement"),
        ((), "/* migration */ VACUUM FULL orders", "ddl", "statement"),
        (("BEGIN", "SELECT * FROM customers"), "ALTER TABLE orders ADD note text", "ddl", "empty_transaction"),
        (("BEGIN", "DELETE FROM customers"), "ALTER TABLE orders ADD note text", "ddl", "transaction"),
        (("BEGIN", "CREATE TABLE fresh ()"), "ALTER TABLE orders ADD note text", "ddl", "transaction"),
        ((), "DELETE FROM customers; ALTER TABLE orders ADD note text", "ddl", "transaction"),
        ((), "DO $$ BEGIN TRUNCATE orders; END $$", "lock", "statement"),
    ],
)
def test_it_tells_what_cancelling_a_waiting_statement_would_abort(stage, reader, before, statement, kind, aborts):
    stage.session("BEGIN", "SELECT * FROM orders")
    waiter = stage.block(statement, session=stage.session(*before))
    session = reader.snapshot(detail=True).sessions[waiter]
    assert (session.kind, session.cancel_aborts) == (kind, aborts)


def test_cancel_leaves_alone_a_statement_that_began_after_the_snapshot(stage, reader_of, postgresql):
    reader = reader_of(postgresql.app_url)
    session = stage.block("SELECT pg_sleep(600)", "PgSleep")
    reader.snapshot(detail=True)
    reader.cancel(session)
    with pytest.raises(psycopg.errors.QueryCanceled):
        stage.answer(session)
    stage.block("SELECT pg_sleep(600)", "PgSleep", session)
    with pytest.raises(QueryError, match="already ended"):
        reader.cancel(session)
    assert stage.execute(f"SELECT state FROM pg_stat_activity WHERE pid = {session}") == [("active",)]
