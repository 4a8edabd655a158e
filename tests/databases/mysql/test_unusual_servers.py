"""A server whose system is nine hours ahead of UTC and whose sessions are seven behind, with a side port."""

import os
import time

import pymysql
import pytest

from poolwatch.databases.target import TaskTable
from tests.databases.mysql.looking import look, missing, reader_for, roots
from tests.servers.mysql import mysql_server
from tests.servers.processes import free_port, wait_until
from tests.staging.mysql import staged

INSTRUMENTED = ("--performance-schema=ON", "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON")
THREAD_POOL = ("--thread-handling=pool-of-threads", "--extra-max-connections=10")


@pytest.fixture(scope="module")
def server(any_mysql):
    port = free_port()
    options = [f"--loose-admin-port={port}", "--loose-admin-address=127.0.0.1", f"--loose-extra-port={port}"]
    options += INSTRUMENTED + (THREAD_POOL if any_mysql.is_mariadb else ())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "FAR-9")
        with mysql_server(any_mysql.flavour, "--default-time-zone=-07:00", *options) as server:
            patch.undo()
            server.side_port = port
            yield server


@pytest.fixture
def stage(server):
    with staged(server) as stage:
        yield stage


def test_transaction_and_ddl_ages_are_right_across_time_zones(stage):
    assert stage.execute("SELECT @@system_time_zone") == (("FAR",),)
    began = time.monotonic()
    stage.pile_up(readers=1)
    db = wait_until(lambda: (db := look(stage.server)).oldest_ddl_seconds >= 1 and db)
    ages = db.oldest_transaction_seconds, db.oldest_idle_transaction_seconds, db.oldest_ddl_seconds
    assert all(1 <= age <= time.monotonic() - began + 1 for age in ages)


@pytest.mark.parametrize(
    ("column", "now", "zone"),
    [
        ("TIMESTAMP", "NOW() - INTERVAL 600 SECOND", ""),
        ("TIMESTAMP", "NOW() - INTERVAL 600 SECOND", "+05:30"),
        ("DATETIME", "NOW() - INTERVAL 600 SECOND", ""),
        ("DATETIME(6)", "UTC_TIMESTAMP() - INTERVAL 600 SECOND", "+00:00"),
        ("INT", "UNIX_TIMESTAMP() - 600", ""),
        ("BIGINT", "(UNIX_TIMESTAMP() - 600) * 1000", ""),
    ],
)
def test_a_task_tables_ages_are_right_across_time_zones(stage, column, now, zone):
    began = time.monotonic()
    stage.execute(f"CREATE TABLE jobs (s CHAR(3), t {column}, KEY (s, t))", f"INSERT INTO jobs VALUES ('new', {now})")
    with reader_for(stage.server, stage.server.app_url) as reader:
        (status,) = reader.task_table(TaskTable(stage.schema, "jobs", "s", "t", ("new",), time_zone=zone)).statuses
    assert 600 <= status.oldest_seconds <= 601 + time.monotonic() - began


def test_the_instrument_switched_on_at_start_finds_roots_on_every_server(stage):
    scene = stage.pile_up(readers=3)
    assert roots(look(stage.server)) == {(scene.holders[0], "metadata", "orders", 4)}


def test_the_instrument_finds_the_holder_of_the_global_read_lock(stage):
    backup = stage.session("FLUSH TABLES WITH READ LOCK")
    stage.block("UPDATE orders SET n = 1", "Waiting for global read lock", "Waiting for backup lock")
    assert roots(look(stage.server)) == {(backup, "global", "", 1)}


def test_coming_in_by_the_side_port_also_gives_the_main_address(server):
    if server.flavour == "mysql-5.7":
        pytest.skip("it has no admin port")
    if not server.is_mariadb:
        server.execute("GRANT SERVICE_CONNECTION_ADMIN ON *.* TO monitor")
    db = look(server, server.monitor_url.replace(f":{server.port}", f":{server.side_port}"))
    assert db.addresses == {
        f"127.0.0.1:{server.side_port}",
        f"127.0.0.1:{server.port}",
        os.path.realpath(server.socket),
    }


def test_mariadbs_thread_pool_is_reported_only_where_there_is_one(server):
    db = look(server)
    if server.is_mariadb:
        assert db.thread_pool_max_threads > db.thread_pool_threads >= max(db.thread_pool_idle_threads, 1)
    else:
        assert db.thread_pool_threads is db.thread_pool_max_threads is None


def test_performance_schema_finds_the_holder_of_a_myisam_table_on_every_server(stage):
    stage.create_table("log", engine="MyISAM")
    select = stage.block("SELECT SLEEP(600) FROM log", "User sleep")
    stage.block("UPDATE log SET n = 1", "Waiting for table level lock")
    assert roots(look(stage.server)) == {(select, "table", "log", 1)}


def test_the_extra_port_names_the_root_while_mariadbs_thread_pool_is_exhausted(server):
    if not server.is_mariadb:
        pytest.skip("only MariaDB has a thread pool")
    url = server.monitor_url.replace(f":{server.port}", f":{server.side_port}")
    side_door = pymysql.connect(host="127.0.0.1", port=server.side_port, user="root")
    with staged(server) as stage, side_door, side_door.cursor() as root:
        scene = stage.pile_up(readers=1)
        queued = [stage.session() for _ in range(30)]
        limit = look(server, url).thread_pool_max_threads
        root.execute("SET GLOBAL thread_pool_max_threads = 4")
        try:
            for session in queued:
                stage.send("SELECT * FROM orders", session)
            db = look(server, url)
        finally:
            root.execute(f"SET GLOBAL thread_pool_max_threads = {limit}")
    assert db.thread_pool_threads >= db.thread_pool_max_threads == 4
    assert db.session_counts["app", "idle"] > 0  # Queued for a thread, which the server shows as asleep.
    assert [one.session_id for one in db.locks.roots] == scene.holders


def test_mysql_with_performance_schema_off_flags_it_and_still_counts_waiters():
    with mysql_server("mysql-8.4", "--performance-schema=OFF") as server, staged(server) as stage:
        stage.session("BEGIN", "UPDATE customers SET n = 1")
        stage.row_waiters(1, "UPDATE customers SET n = 2")
        stage.block("ALTER TABLE customers ADD COLUMN c INT")
        db = look(server)
    assert missing(db).keys() == {"metadata_locks", "row_locks", "stored_programs", "open_tables"}
    assert all("performance_schema=ON" in fix for fix in missing(db).values())
    assert (db.locks.waiters["metadata"], db.locks.waiters["row"], db.locks.roots) == (1, 1, ())
