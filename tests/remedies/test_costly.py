"""Statements and contexts on real servers in which a cancel has a cost. It is stated, and guard spares them."""

from contextlib import closing
from dataclasses import replace

import psycopg
import pymysql
import pytest

from poolwatch.config.targets import parse_db
from poolwatch.databases.mysql import capabilities
from poolwatch.guard.policy import Policy, offences
from poolwatch.guard.watchdog import Watchdog
from poolwatch.model.database import Cost
from tests.conftest import MYSQL_FLAVOURS
from tests.databases.mysql.looking import account, missing, set_globally
from tests.databases.readers import Reader
from tests.remedies.scenes import SERVERS, cancel_of, plan, snapshot, stage_on
from tests.servers.processes import wait_until
from tests.staging import mysql as mysql_staging

EAGER = Policy(ddl_waiters=1, ddl_seconds=0, select_seconds=0, exempt_users={"monitor"}, kill=True)
ALTER = "ALTER TABLE orders ADD note int"
WAITING, SLEEPING = mysql_staging.METADATA_WAIT, "User sleep"
LONG_LIST = ", ".join(f"n AS column_{number}" for number in range(200))
TRANSFER = "UPDATE customers SET n = n - 50 WHERE id = 1; {}; UPDATE customers SET n = n + 50 WHERE id = 2"

# What root runs first, the statement, the state in which it is judged, its cost, and words that must be said.
MYSQL_CASES = [
    ("DO 0", "OPTIMIZE TABLE orders", WAITING, Cost.DAMAGE, "marked as crashed"),
    ("ALTER TABLE orders ENGINE=MyISAM", "REPAIR TABLE orders", WAITING, Cost.DAMAGE, "CHECK TABLE"),
    ("ALTER TABLE orders ENGINE=MyISAM", "/*!40000 ALTER TABLE `orders` ENABLE KEYS */", WAITING, Cost.DAMAGE, "crash"),
    ("ALTER TABLE orders ENGINE=MyISAM", "UPDATE orders SET n = 1 + SLEEP(600)", SLEEPING, Cost.HALF_DONE, "MyISAM"),
    (
        "ALTER TABLE orders PARTITION BY HASH (id)",
        "ALTER TABLE orders ADD PARTITION PARTITIONS 2",
        WAITING,
        Cost.HALF_DONE,
        "half done",
    ),
    ("DO 0", "ALTER TABLE orders FORCE PARTITION BY HASH (id)", WAITING, Cost.HALF_DONE, "half done"),
    ("DO 0", "FLUSH TABLES orders WITH READ LOCK", WAITING, Cost.BACKUP, "Backups take this lock"),
    ("DO 0", "ALTER TABLE orders DISCARD TABLESPACE", WAITING, Cost.HALF_DONE, "half done"),
    ("DO 0", "CREATE TABLE copy SELECT id, SLEEP(600) AS s FROM orders", SLEEPING, Cost.HALF_DONE, "half done"),
    ("DO 0", "SELECT SLEEP(600) FROM orders FOR UPDATE", SLEEPING, Cost.ROLLBACK, "locks rows"),
    ("DO 0", f"SELECT SLEEP(600), {LONG_LIST} FROM orders FOR UPDATE", SLEEPING, Cost.ROLLBACK, "locks rows"),
    (
        "DO 0",
        f"SELECT SLEEP(600) FROM orders WHERE '{'x' * 17000}' <> '' FOR UPDATE",
        SLEEPING,
        Cost.HALF_DONE,
        "Only part",
    ),
    ("DO 0", "SELECT MAX(SLEEP(600)) FROM orders INTO @total", SLEEPING, Cost.HALF_DONE, "stores its result"),
    (
        "CREATE FUNCTION f() RETURNS INT RETURN 1",
        "SELECT SLEEP(600), f() FROM orders",
        SLEEPING,
        Cost.HALF_DONE,
        "function",
    ),
    ("DO 0", "SELECT /*!40001 SQL_NO_CACHE */ SLEEP(600) FROM orders", SLEEPING, Cost.BACKUP, "a backup"),
    (
        f"CREATE PROCEDURE p() BEGIN {TRANSFER.format('SELECT SLEEP(600) FROM orders')}; END",
        "CALL p()",
        SLEEPING,
        Cost.HALF_DONE,
        "stored program",
    ),
    (
        f"CREATE PROCEDURE p() BEGIN {TRANSFER.format('TRUNCATE orders')}; END",
        "CALL p()",
        WAITING,
        Cost.HALF_DONE,
        "stored program",
    ),
    (
        f"CREATE PROCEDURE p() BEGIN PREPARE s FROM '{ALTER}'; EXECUTE s; END",
        "CALL p()",
        WAITING,
        Cost.HALF_DONE,
        "stored program",
    ),
]
# What its session runs first, the statement, its cost, and words that must be said. Each waits for a writer.
POSTGRESQL_CASES = [
    ((), "CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS by_id ON orders (id)", Cost.HALF_DONE, "invalid index"),
    ((), "REINDEX (CONCURRENTLY) TABLE orders", Cost.HALF_DONE, "invalid index"),
    (("CREATE INDEX by_n ON orders (n)",), "DROP INDEX CONCURRENTLY by_n", Cost.HALF_DONE, "finish the drop"),
    (
        (
            "CREATE TABLE parent (LIKE orders) PARTITION BY RANGE (id)",
            "ALTER TABLE parent ATTACH PARTITION orders FOR VALUES FROM (0) TO (99)",
        ),
        "ALTER TABLE parent DETACH PARTITION orders CONCURRENTLY",
        Cost.DAMAGE,
        "FINALIZE",
    ),
    (("BEGIN",), ALTER, Cost.EMPTY_TRANSACTION, "aborts its transaction block"),
    (("BEGIN",), "LOCK orders", Cost.EMPTY_TRANSACTION, "aborts its transaction block"),
    (("BEGIN", "UPDATE customers SET n = 1"), ALTER, Cost.ROLLBACK, "earlier writes"),
    ((), f"UPDATE customers SET n = 1; {ALTER}", Cost.ROLLBACK, "earlier writes"),
    ((), f"BEGIN; UPDATE customers SET n = 1; COMMIT; {ALTER}", Cost.HALF_DONE, "half done"),
    ((), f"{ALTER} /* {'x' * 2000} */; COMMIT; DELETE FROM customers", Cost.HALF_DONE, "Only part"),
    ((), "DO $$ BEGIN DELETE FROM customers; COMMIT; TRUNCATE orders; END $$", Cost.HALF_DONE, "half done"),
    (("CREATE PROCEDURE p() LANGUAGE sql AS 'TRUNCATE orders'",), "CALL p()", Cost.HALF_DONE, "half done"),
    (("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'TRUNCATE orders'",), "SELECT f()", Cost.HALF_DONE, "function"),
    ((), "ALTER TABLE orders ENABLE ROW LEVEL SECURITY", Cost.ROLLBACK, "rolled back"),
]


def short(value):
    return value[:50] if isinstance(value, str) else ""


def doomed(stage, policy=EAGER):
    """The sessions that guard would cancel."""
    return [one.session.id for one in offences(snapshot(stage, detail=True), policy) if not one.spared]


def check(stage, session, cost, words):
    remedy = cancel_of(stage, session)
    assert (remedy.cost, remedy.loses_work) == (cost, True), remedy.text
    assert words in remedy.text
    assert session not in doomed(stage)


@pytest.mark.parametrize(("setup", "statement", "state", "cost", "words"), MYSQL_CASES, ids=short)
@pytest.mark.parametrize("server", MYSQL_FLAVOURS)
def test_on_mysql(request, server, setup, statement, state, cost, words):
    with stage_on(server, request) as stage:
        stage.execute(setup)
        if state == WAITING:
            stage.session(f"LOCK TABLES orders {'WRITE' if 'FLUSH' in statement else 'READ'}")
        session = stage.block(statement, state, session=stage.session(user="root", password=""))
        stage.block("LOCK TABLES orders WRITE")
        check(stage, session, cost, words)


@pytest.mark.parametrize(("before", "statement", "cost", "words"), POSTGRESQL_CASES, ids=short)
def test_on_postgresql(request, before, statement, cost, words):
    with stage_on("postgresql", request) as stage:
        session = stage.session(*before)
        stage.session("BEGIN", f"UPDATE {'parent' if 'DETACH' in statement else 'orders'} SET n = 1")
        stage.block(statement, session=session)
        stage.block("BEGIN; LOCK orders")
        check(stage, session, cost, words)


@pytest.mark.parametrize("server", SERVERS)
def test_a_plain_alter_behind_an_idle_transaction_is_the_first_advice_and_guards_choice(request, server):
    with stage_on(server, request) as stage:
        scene = stage.pile_up(readers=2)
        cancel, end = plan(snapshot(stage))
        assert doomed(stage) == [scene.ddl]
    assert [(one.action, one.session_id, one.cost) for one in (cancel, end)] == [
        ("cancel", scene.ddl, Cost.NONE),
        ("terminate", *scene.holders, Cost.ROLLBACK),
    ]
    assert cancel.cleanup.startswith("The idle root must end before it is retried")
    assert cancel.statement[-1] == end.statement[-1] == ";"


@pytest.mark.parametrize("server", MYSQL_FLAVOURS)
def test_a_sessions_next_statement_is_judged_afresh_even_if_it_starts_the_same(request, server):
    costs = []
    with stage_on(server, request) as stage, closing(Reader(parse_db(stage.server.monitor_url))) as reader:
        session = stage.session()
        for ending in ("", "FOR UPDATE"):
            stage.block(f"SELECT SLEEP(600), {LONG_LIST} FROM orders {ending}", SLEEPING, session=session)
            costs += (reader.snapshot(detail=True).sessions[session].form.cost for _ in range(2))
            stage.execute(f"KILL QUERY {session}")
            with pytest.raises(pymysql.OperationalError, match="1317"):
                stage.answer(session)
    assert costs == [Cost.NONE, Cost.NONE, Cost.ROLLBACK, Cost.ROLLBACK]


def test_a_running_create_or_replace_is_left_to_finish_since_a_cancel_loses_the_table(request):
    with stage_on("mariadb", request) as stage:
        session = stage.block("CREATE OR REPLACE TABLE orders SELECT id, SLEEP(600) AS n FROM customers", SLEEPING)
        stage.crowd(6)
        wait, cancel = plan(snapshot(stage))
        assert (wait.action, wait.statement, cancel.cost, doomed(stage)) == ("wait", "", Cost.DAMAGE, [])
        stage.execute(cancel.statement)
        with pytest.raises(pymysql.OperationalError):
            stage.answer(session)
        assert stage.execute("SHOW TABLES") == (("customers",),)


def test_of_a_concurrent_index_build_and_the_alter_behind_it_the_alter_goes(request):
    with stage_on("postgresql", request) as stage:
        writer = stage.session("BEGIN", "UPDATE orders SET n = 1")
        build = stage.block("CREATE UNIQUE INDEX CONCURRENTLY by_id ON orders (id)")
        alter = stage.block(ALTER)
        stage.crowd(5)
        first = plan(snapshot(stage))[0]
        assert [first.session_id] == doomed(stage) == [alter]
        stage.execute(first.statement)
        with pytest.raises(psycopg.errors.QueryCanceled):
            stage.answer(alter)
        stage.run(writer, "COMMIT")
        stage.answer(build)
        assert stage.execute("SELECT count(*) FROM pg_index WHERE NOT indisvalid") == [(0,)]


@pytest.mark.parametrize("stock", [False, True], ids=["everything-shown", "stock"])
@pytest.mark.parametrize("server", MYSQL_FLAVOURS)
def test_a_scheduled_event_has_its_definers_name_and_is_spared(request, shared_mysql, server, stock):
    staged = mysql_staging.staged(shared_mysql(server)) if stock else stage_on(server, request)
    with staged as stage, set_globally(stage.server, "event_scheduler", "ON"):
        stage.execute(f"GRANT EVENT ON {stage.schema}.* TO app")
        stage.session("CREATE EVENT nightly ON SCHEDULE AT NOW() DO SELECT SLEEP(600) FROM orders")
        asleep = f"SELECT ID FROM information_schema.PROCESSLIST WHERE STATE = '{SLEEPING}'"
        ((event,),) = wait_until(lambda: stage.execute(asleep))
        db = snapshot(stage, detail=True)
        stage.execute(f"KILL {event}", f"REVOKE EVENT ON {stage.schema}.* FROM app")
    assert (db.sessions[event].user, db.sessions[event].program) == ("app", "a scheduled event")
    trusting = replace(EAGER, assume_no_stored_programs=True)
    assert [(one.session.id, one.spared) for one in offences(db, trusting)] == [(event, True)]
    assert offences(db, replace(trusting, exempt_users={"monitor", "app"})) == []


def test_where_stored_programs_are_hidden_guard_spares_even_a_plain_alter_and_says_how_to_change_that(
    shared_mysql, caplog
):
    with mysql_staging.staged(shared_mysql("mariadb")) as stage:
        scene = stage.pile_up(readers=2)
        db = snapshot(stage)
        with closing(Watchdog(parse_db(stage.server.monitor_url), EAGER)) as dog:
            dog.patrol()
        assert doomed(stage, Policy(ddl_waiters=1, assume_no_stored_programs=True)) == [scene.ddl]
    assert [(one.session_id, one.cost, one.loses_work) for one in plan(db)] == [(scene.ddl, Cost.UNVERIFIED, True)]
    assert dog.snapshot().actions == {("blocking_ddl", "spared"): 1}
    assert "--assume-no-stored-programs" in caplog.text
    assert "performance_schema_consumer_events_statements_current=ON" in missing(db)["stored_programs"]


def test_the_fix_for_a_consumer_that_is_off_works_at_once(request):
    with stage_on("mariadb", request) as stage:
        stage.execute("UPDATE performance_schema.setup_consumers SET ENABLED = 'NO' WHERE NAME LIKE '%statements_cu%'")
        stage.execute(*(step for step in missing(snapshot(stage))["stored_programs"].splitlines() if step[0] != "-"))
        assert cancel_of(stage, stage.pile_up(readers=1).ddl).cost is Cost.NONE


@pytest.mark.parametrize("server", SERVERS)
def test_standbys_on_a_named_lock_are_no_slow_queries_and_the_first_advice_is_to_leave_them(request, server):
    lock, state = (
        ("SELECT pg_advisory_lock(1)", "Lock") if server == "postgresql" else ("SELECT GET_LOCK('a', 600)", "User lock")
    )
    with stage_on(server, request) as stage:
        stage.session(lock)
        for _ in range(5):
            stage.block(lock, state)
        url = getattr(stage, "monitor_url", stage.server.monitor_url)
        with closing(Reader(replace(parse_db(url), slow_query_seconds=0))) as reader:
            db = reader.snapshot()
    assert db.slow_queries_running == (server != "postgresql")  # MySQL lists the monitor's own query.
    assert [(one.action, one.cost) for one in plan(db)] == [("wait", Cost.NONE), ("terminate", Cost.HALF_DONE)]


def test_on_rds_the_advice_and_guard_use_its_procedures(mysql, monkeypatch):
    """The server is an ordinary one, with procedures of the same names."""
    monkeypatch.setattr(capabilities, "RDS_BASEDIR", mysql.execute("SELECT @@basedir")[0][0])
    mysql.execute("CREATE PROCEDURE mysql.rds_kill_query(thread BIGINT) KILL QUERY thread")
    grants = ("PROCESS ON *.*", "SELECT ON performance_schema.*")
    with mysql_staging.staged(mysql) as stage, account(mysql, *grants) as url:
        scene = stage.pile_up(readers=1)
        advice = [one.statement for one in plan(snapshot(stage))]
        with closing(Reader(parse_db(url))) as reader:
            right = reader.right_to_cancel()
        stage.execute(right.fix)
        with closing(Watchdog(parse_db(url), EAGER)) as dog:
            dog.patrol()
        stage.execute("DROP PROCEDURE mysql.rds_kill_query")
        assert (right.available, dog.snapshot().can_cancel) == (False, True)
        assert dog.snapshot().actions == {("blocking_ddl", "cancelled"): 1}
        with pytest.raises(pymysql.OperationalError, match="1317"):
            stage.answer(scene.ddl)
    assert advice == [f"CALL mysql.rds_kill_query({scene.ddl});", f"CALL mysql.rds_kill({scene.holders[0]});"]
