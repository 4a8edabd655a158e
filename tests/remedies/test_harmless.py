"""The proof behind each harmless form: it is cancelled on a real server, nothing has changed, and a rerun works."""

import psycopg
import pymysql
import pytest

from poolwatch.databases.mysql import forms as mysql_forms
from poolwatch.databases.postgresql import forms as postgresql_forms
from poolwatch.databases.redaction import MYSQL, POSTGRESQL, redact
from poolwatch.model.database import Cost
from tests.conftest import MYSQL_FLAVOURS
from tests.remedies.scenes import SLOW_ON_REQUEST, cancel_of, stage_on

MYSQL_ALTERS = [
    "ALTER TABLE orders ADD COLUMN note VARCHAR(9) DEFAULT 'a, b'",
    "ALTER TABLE `orders` MODIFY spare BIGINT",
    "ALTER TABLE orders ALTER spare SET DEFAULT 1",
    "ALTER TABLE orders CONVERT TO CHARACTER SET ascii",
    "ALTER TABLE orders ENGINE=InnoDB",
    "ALTER TABLE orders FORCE",
    "ALTER TABLE orders ALGORITHM=COPY, ADD UNIQUE (id, spare)",
    "ALTER TABLE orders LOCK=EXCLUSIVE, ADD INDEX (spare)",
]
MYSQL_INDEXES = ["CREATE INDEX by_digest ON orders (digest)", "ALTER TABLE orders ADD INDEX (digest)"]  # In place.
MYSQL_WHILE_WAITING = ["LOCK TABLES orders WRITE"]
POSTGRESQL_DDL = [
    "ALTER TABLE orders ADD COLUMN note varchar(9) DEFAULT 'a; b'",
    'ALTER TABLE ONLY public."orders" ALTER n DROP DEFAULT',
    "ALTER TABLE orders ALTER id TYPE bigint, ADD UNIQUE (id, n);",
    "ALTER TABLE orders VALIDATE CONSTRAINT positive",
    "ALTER TABLE orders SET (fillfactor = 70)",
    "CREATE UNIQUE INDEX ON orders (id, n)",
    "REINDEX (VERBOSE) TABLE orders",
    "VACUUM (ANALYZE) orders",
    "VACUUM FULL orders",
    "VACUUM (SKIP_DATABASE_STATS, FULL) public.orders;",
    "CLUSTER orders USING orders_pkey",
    "REFRESH MATERIALIZED VIEW totals",
]
# Its time is in proportion to n, so the statement runs for minutes, and its rerun on small rows does not.
DIGEST = "INT AS (LENGTH(SHA2(REPEAT('x', n), 512)))"
PHASES = ("waiting", "running")
MYSQL_CASES = [
    *((one, "InnoDB", phase) for one in MYSQL_ALTERS + MYSQL_INDEXES for phase in PHASES),
    *((one, "MyISAM", phase) for one in (MYSQL_ALTERS[0], MYSQL_ALTERS[-1]) for phase in PHASES),
    *((one, engine, "waiting") for one in MYSQL_WHILE_WAITING for engine in ("InnoDB", "MyISAM")),
]


@pytest.mark.parametrize(
    ("forms", "form_of", "proven"),
    [
        (
            mysql_forms,
            lambda one: mysql_forms.form_of(redact(one, MYSQL)),
            MYSQL_ALTERS + MYSQL_INDEXES + MYSQL_WHILE_WAITING,
        ),
        (postgresql_forms, lambda one: postgresql_forms.form_of([redact(one, POSTGRESQL)]), POSTGRESQL_DDL),
    ],
    ids=["mysql", "postgresql"],
)
def test_no_form_is_harmless_without_a_proof_here(forms, form_of, proven):
    assert {form for form in forms.FORMS.values() if form.cost is Cost.NONE} == set(map(form_of, proven))
    assert [action for action in forms.ALTER_ACTIONS if not any(f" {action}" in one[6:] for one in proven)] == []
    assert {one for one in proven if form_of(one).only_while_waiting} <= set(MYSQL_WHILE_WAITING)
    assert all(mysql_forms.form_of(one).only_while_waiting for one in MYSQL_WHILE_WAITING)


def mysql_contents(stage):
    tables = [name for (name,) in stage.execute("SHOW TABLES")]
    reads = ("SHOW CREATE TABLE {}", "SELECT id, n FROM {} ORDER BY id", "CHECK TABLE {}")
    return [stage.execute(read.format(table)) for table in tables for read in reads]


def postgresql_contents(stage):
    mine = "FROM pg_class c {} WHERE relnamespace = 'public'::regnamespace ORDER BY 1, 2"
    reads = (
        "SELECT relname, relfilenode, reloptions " + mine.format(""),
        "SELECT relname, attname, atttypid " + mine.format("JOIN pg_attribute ON attrelid = c.oid"),
        "SELECT relname, indisvalid, indisclustered " + mine.format("JOIN pg_index ON indexrelid = c.oid"),
        "SELECT relname, conname, convalidated " + mine.format("JOIN pg_constraint ON conrelid = c.oid"),
        *(f"SELECT * FROM {table} ORDER BY 1" for table in ("orders", "customers", "totals")),
    )
    return list(map(stage.execute, reads))


def cancel_as_advised(stage, session):
    remedy = cancel_of(stage, session)
    assert (remedy.cost, remedy.loses_work) == (Cost.NONE, False), remedy.effect
    stage.execute(remedy.statement)
    with pytest.raises((pymysql.MySQLError, psycopg.errors.QueryCanceled), match=r"1317|user request"):
        stage.answer(session)


@pytest.mark.parametrize(("statement", "engine", "phase"), MYSQL_CASES)
@pytest.mark.parametrize("server", MYSQL_FLAVOURS)
def test_ddl_on_mysql(request, server, statement, engine, phase):
    with stage_on(server, request) as stage:
        stage.execute(
            f"ALTER TABLE orders ADD spare INT, ADD pad CHAR(255) DEFAULT '', ADD KEY by_n (n), ENGINE={engine}"
        )
        if phase == "running":
            stage.fill("orders", 2000)
            stage.execute("UPDATE orders SET n = 4000000, pad = REPEAT('x', 255) WHERE id > 3")
        if statement in MYSQL_INDEXES:
            stage.execute(f"ALTER TABLE orders ADD digest {DIGEST} VIRTUAL")
        elif phase == "running":
            statement += f", ADD digest {DIGEST} STORED"
        before = mysql_contents(stage)

        if phase == "waiting":
            other = stage.session("BEGIN", "SELECT * FROM orders")
            session = stage.block(statement)
        else:
            session = stage.block(statement, "copy to tmp table", "altering table")
            other = stage.block("LOCK TABLES orders WRITE")
        cancel_as_advised(stage, session)
        stage.disconnect(other)

        assert mysql_contents(stage) == before
        stage.execute("DELETE FROM orders WHERE id > 3")
        stage.run(session, statement)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("statement", POSTGRESQL_DDL)
def test_ddl_on_postgresql(request, statement, phase):
    with stage_on("postgresql", request) as stage:
        stage.execute(SLOW_ON_REQUEST, "ALTER TABLE orders ADD CONSTRAINT positive CHECK (id > 0) NOT VALID")
        before = postgresql_contents(stage)
        if phase == "waiting":
            other = stage.session("BEGIN", "LOCK orders")
            session = stage.block(statement)
        else:
            other, session = stage.session(), stage.block(statement, "PgSleep", stage.session("SET test.slow = on"))
        cancel_as_advised(stage, session)
        stage.run(other, "ROLLBACK")

        assert postgresql_contents(stage) == before
        stage.run(session, "RESET test.slow", statement)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("server", [*MYSQL_FLAVOURS, "postgresql"])
def test_a_select_and_on_mysql_the_transaction_around_it(request, server, phase):
    on_mysql = server != "postgresql"
    sleep, asleep = ("SLEEP", "User sleep") if on_mysql else ("pg_sleep", "PgSleep")
    select = (
        f"SELECT COALESCE(o.n, 0), {sleep}({{}}) FROM orders o JOIN customers c ON (c.id = o.id) WHERE o.id IN (1, 2)"
    )
    with stage_on(server, request) as stage:
        stage.create_table("log")
        session = stage.session(*["BEGIN", "INSERT INTO log VALUES (9, 9)"] * on_mysql)
        if phase == "waiting":
            holder = stage.session(*(["LOCK TABLES customers WRITE"] if on_mysql else ["BEGIN", "LOCK customers"]))
            stage.block(select.format(600), session=session)
        else:
            holder = stage.session()
            stage.block(select.format(600), asleep, session=session)
        behind = stage.block("LOCK TABLES orders WRITE" if on_mysql else "BEGIN; LOCK orders; COMMIT")
        cancel_as_advised(stage, session)
        stage.run(session, "COMMIT")
        stage.answer(behind)
        for one in (holder, behind):
            stage.run(one, "UNLOCK TABLES" if on_mysql else "ROLLBACK")

        assert len(stage.run(session, select.format(0))) == 2
        assert [len(stage.execute(f"SELECT * FROM {one}")) for one in ("orders", "log")] == [3, 3 + on_mysql]
