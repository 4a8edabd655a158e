"""Looking at a staged server through the real reader."""

import time
from contextlib import closing, contextmanager
from dataclasses import replace

from prometheus_client import generate_latest

from poolwatch.config.targets import parse_db
from poolwatch.databases.mysql.innodb import CACHE_SECONDS
from poolwatch.metrics.catalogue import database_families
from tests.databases.readers import Reader
from tests.servers.http import Scrape

# How each server that hides metadata locks is made to show them.
_INSTRUMENT = "UPDATE performance_schema.setup_instruments SET ENABLED = '{}' WHERE NAME = 'wait/lock/metadata/sql/mdl'"
TURN_ON_AND_OFF = {
    "mariadb": ("INSTALL SONAME 'metadata_lock_info'", "UNINSTALL SONAME 'metadata_lock_info'"),
    "mysql-5.7": (_INSTRUMENT.format("YES"), _INSTRUMENT.format("NO")),
}


def reader_for(server, url=None, **settings):
    return closing(Reader(replace(parse_db(url or server.monitor_url), **settings)))


def look(server, url=None, *, detail=False, **settings):
    """One snapshot, on a new connection, in which no collector failed."""
    time.sleep(CACHE_SECONDS)  # InnoDB's tables refresh only after a pause, and reading them to find out restarts it.
    with reader_for(server, url, **settings) as reader:
        db = reader.snapshot(detail=detail)
    assert [run for run in db.collectors if not run.success] == []
    return db


def roots(db):
    return {(root.session_id, root.kind, root.table, len(root.waiters)) for root in db.locks.roots}


def missing(db):
    return {source.name: source.fix for source in db.sources if not source.available}


def skipped(db):
    return {run.name for run in db.collectors if run.skipped}


def exposition(*databases):
    class Families:
        def collect(self):
            return database_families(databases)

    return Scrape(generate_latest(Families()).decode())


@contextmanager
def account(server, *grants):
    """The URL of a new account with only these grants."""
    server.execute("CREATE USER limited", *(f"GRANT {grant} TO limited" for grant in grants))
    try:
        yield f"mysql://limited@127.0.0.1:{server.port}"
    finally:
        server.execute("DROP USER limited")


@contextmanager
def set_globally(server, variable, value):
    ((before,),) = server.execute(f"SELECT @@GLOBAL.{variable}")
    server.execute(f"SET GLOBAL {variable} = {value!r}")
    try:
        yield
    finally:
        server.execute(f"SET GLOBAL {variable} = {before!r}")


@contextmanager
def statements_sent_by_monitor(server):
    """Fills the list, at the end of the block, from the server's own log."""
    sent = []
    server.execute("TRUNCATE mysql.general_log")
    with set_globally(server, "log_output", "TABLE"), set_globally(server, "general_log", 1):
        yield sent
    rows = server.execute("SELECT CAST(argument AS CHAR) FROM mysql.general_log WHERE user_host LIKE 'monitor%'")
    sent += (statement.lower() for (statement,) in rows)
