"""What the tests of remedies share: servers that show everything, and the planner's view of them."""

from contextlib import closing, contextmanager

from poolwatch.config.targets import parse_db
from poolwatch.diagnosis.lock_tree import pile_ups
from poolwatch.diagnosis.remedies import cancelling, remedies
from tests.conftest import MYSQL_FLAVOURS
from tests.databases.readers import Reader
from tests.staging import mysql, postgresql

SERVERS = (*MYSQL_FLAVOURS, "postgresql")
_LOCKS = "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON"
_SHOW_EVERYTHING = {
    "mariadb": ("--performance-schema=ON", "--performance-schema-consumer-events-statements-current=ON", _LOCKS),
    "mysql-5.7": (_LOCKS,),
}
# In a session that sets test.slow, every DDL stops at its end, and so does whatever reads the index or the view.
SLOW_ON_REQUEST = """
    CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_sleep(600) WHERE current_setting('test.slow', true) = 'on'; RETURN n; END $$;
    CREATE FUNCTION after_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM public.slow(0); END $$;
    CREATE FUNCTION after_truncate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM slow(0); RETURN NULL; END $$;
    CREATE EVENT TRIGGER slow ON ddl_command_end EXECUTE FUNCTION after_ddl();
    SET ROLE app;
    CREATE TRIGGER slow AFTER TRUNCATE ON orders EXECUTE FUNCTION after_truncate();
    CREATE INDEX by_n ON orders (slow(n));
    CREATE MATERIALIZED VIEW totals AS SELECT slow(n) FROM orders;
    RESET ROLE"""


def server_named(name, request):
    if name == "postgresql":
        return request.getfixturevalue("postgresql")
    return request.getfixturevalue("shared_mysql")(name, *_SHOW_EVERYTHING.get(name, ()))


@contextmanager
def stage_on(name, request):
    with (postgresql if name == "postgresql" else mysql).staged(server_named(name, request)) as stage:
        yield stage


def snapshot(stage, *, detail=False):
    with closing(Reader(parse_db(getattr(stage, "monitor_url", stage.server.monitor_url)))) as reader:
        db = reader.snapshot(detail=detail)
    assert [run for run in db.collectors if not run.success] == []
    return db


def plan(db):
    return [remedy for pile_up in pile_ups(db) for remedy in remedies(pile_up)]


def cancel_of(stage, session):
    """The planner's judgement, which must be the same from a scrape as from a detailed snapshot."""
    brief, detailed = (
        cancelling(db, db.sessions[session], db.dialect) for db in (snapshot(stage), snapshot(stage, detail=True))
    )
    assert brief == detailed
    return brief
