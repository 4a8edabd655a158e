import os
import time
from contextlib import closing

import pymysql
import pytest

from poolwatch.config.targets import parse_db
from poolwatch.databases import poller
from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.addresses import server_addresses
from poolwatch.databases.mysql.summary import read_summary
from tests.databases.mysql.looking import account, exposition, look, missing, reader_for, roots, set_globally
from tests.servers.mysql import APP_PASSWORD
from tests.servers.processes import wait_until
from tests.staging.mysql import staged


def test_sessions_are_counted_by_user_and_state(stock):
    stock.session()
    stock.session("BEGIN", "SELECT * FROM orders")
    stock.block("SELECT SLEEP(600)", "User sleep")
    # The two figures are read apart, and an earlier test's connection may still be closing.
    db = wait_until(lambda: (db := look(stock.server)).connections == sum(db.session_counts.values()) and db)
    counts = {state: count for (user, state), count in db.session_counts.items() if user == "app"}
    assert counts == {"idle": 1, "idle_in_transaction": 1, "active": 1}
    assert db.connections_max == 1300
    assert db.threads_running >= 2
    assert db.thread_pool_threads is None


def test_in_detail_every_client_has_its_host_port_and_program(stock):
    def connect():
        options = {"user": "app", "password": APP_PASSWORD, "program_name": "billing"}
        return pymysql.connect(host="127.0.0.1", port=stock.server.port, **options)

    program = "" if stock.server.is_mariadb else "billing"  # Its performance_schema is off.
    on_socket = stock.session()
    with reader_for(stock.server) as reader, connect() as first:
        reader.snapshot(detail=True)
        with connect() as second:
            sessions = reader.snapshot(detail=True).sessions
            for client in (first, second):
                one = sessions[client.thread_id()]
                assert (one.client_port, one.program) == (client._sock.getsockname()[1], program)
                assert one.host in ("localhost", "127.0.0.1")
        assert "clients" not in {run.name for run in reader.snapshot().collectors}
    assert (sessions[on_socket].host, sessions[on_socket].client_port) == ("localhost", 0)


def test_a_calm_server_reports_true_zeros(stock):
    db = look(stock.server)
    assert set(db.locks.waiters.values()) == set(db.locks.oldest_wait_seconds.values()) == {0}
    assert len(db.locks.waiters) == len(db.locks.oldest_wait_seconds) == 6
    assert db.oldest_transaction_seconds == db.oldest_ddl_seconds == db.slow_queries_running == 0


def test_a_kept_connection_reports_at_the_limit_and_counts_refusals(stock):
    with reader_for(stock.server) as reader:
        before = reader.snapshot()
        with set_globally(stock.server, "max_connections", 10):
            with pytest.raises(pymysql.OperationalError, match="1040"):
                [stock.session() for _ in range(12)]
            db = reader.snapshot()
            stock.execute("SET GLOBAL max_connections = 1300")
    assert db.connections >= db.connections_max == 10
    # MariaDB counts a refusal at the limit's last, reserved, place as an aborted login.
    assert db.connections_refused + db.connections_aborted > before.connections_refused + before.connections_aborted


def test_set_timestamp_inflates_neither_a_ddls_age_nor_its_wait(stock):
    stock.session("BEGIN", "SELECT * FROM orders")
    began = time.monotonic()
    with reader_for(stock.server) as reader:
        reader.snapshot()
        for statement in ("ALTER TABLE orders ADD COLUMN c INT", "SELECT * FROM orders"):
            stock.block(statement, session=stock.session("SET timestamp = UNIX_TIMESTAMP() - 86400"))
        db = reader.snapshot()
    assert max(db.oldest_ddl_seconds, db.locks.oldest_wait_seconds["metadata"]) <= time.monotonic() - began + 1


def test_a_wait_that_begins_late_in_a_statement_is_not_given_the_statements_age(stock):
    stock.session("SELECT GET_LOCK('a', 0)")
    with reader_for(stock.server) as reader:
        stock.block("SELECT SLEEP(2), GET_LOCK('a', 600)", "User sleep")
        not_yet = time.monotonic()
        while True:
            asked = time.monotonic()
            db = reader.snapshot()
            if db.locks.waiters["user"]:
                break
            not_yet = asked
            time.sleep(0.05)
    assert db.locks.oldest_wait_seconds["user"] <= time.monotonic() - not_yet


def test_an_hour_old_statements_fresh_wait_is_not_an_hour_after_the_connection_is_renewed(stock, monkeypatch):
    if stock.server.is_mariadb:
        pytest.skip("SET timestamp does not age a statement there")

    def logins():
        return stock.execute("SELECT ID FROM information_schema.PROCESSLIST WHERE USER = 'monitor'")

    stock.session("LOCK TABLES customers WRITE")
    old = stock.session("SET timestamp = UNIX_TIMESTAMP() - 3600")
    with closing(poller.Poller(parse_db(stock.server.monitor_url))) as watcher:
        watcher.collect(detail=False)
        before, not_yet = logins(), time.monotonic()
        monkeypatch.setattr(poller, "RENEW_SECONDS", 0)
        watcher.collect(detail=False)
        wait_until(lambda: (now := logins()) and set(now).isdisjoint(before))
        stock.block("SELECT * FROM customers", session=old)
        locks = watcher.collect(detail=False).locks
    assert stock.execute(f"SELECT TIME >= 3600 FROM information_schema.PROCESSLIST WHERE ID = {old}") == ((1,),)
    assert locks.waiters["metadata"] == 1
    assert locks.oldest_wait_seconds["metadata"] <= time.monotonic() - not_yet


def test_slow_queries_are_counted_in_all_and_for_each_core_table(stock):
    padding = ", ".join(f"n AS column_{number}" for number in range(200))
    stock.block(f"SELECT SLEEP(600), {padding} FROM orders", "User sleep")
    stock.block("SELECT SLEEP(600), 'FROM customers'", "User sleep")
    stock.session("BEGIN", "SELECT * FROM customers")
    core = ((stock.schema, "orders"), (stock.schema, "customers"))
    db = wait_until(
        lambda: (db := look(stock.server, slow_query_seconds=1, core_tables=core)).slow_queries_running == 2 and db
    )
    assert db.core_table_slow_queries_running == dict(zip(core, (1, 0), strict=True))


def test_the_slow_query_counter_rises_or_is_absent_but_is_never_a_false_zero(stock):
    needs_the_log = look(stock.server).slow_queries is None
    assert needs_the_log == (stock.server.flavour == "mysql-5.7")
    with set_globally(stock.server, "slow_query_log", int(needs_the_log)):
        before = look(stock.server).slow_queries
        stock.session("SET long_query_time = 0", "SELECT SLEEP(0.01)", "DO 0")
        assert look(stock.server).slow_queries > before


def test_bytes_in_no_encoding_in_a_statement_break_nothing(stock):
    stock.session("BEGIN", "SELECT * FROM orders")
    ddl = stock.send(b"/* deploy */ ALTER TABLE orders ADD COLUMN c VARBINARY(9) DEFAULT _binary'\xff\xc3\x00'")
    wait_until(lambda: look(stock.server).locks.waiters["metadata"])
    for settings in ({}, {"detail": True}, {"core_tables": ((stock.schema, "orders"),)}):
        assert look(stock.server, **settings).sessions[ddl].kind == "ddl"


def test_users_that_differ_only_in_case_or_hold_odd_characters_get_a_series_each(stock):
    users = ["Ann", "ann", 'é"\\\nx']
    accounts = ", ".join(f"'{pymysql.converters.escape_string(user)}'" for user in users)
    stock.execute(f"CREATE USER {accounts}", f"GRANT SELECT ON {stock.schema}.* TO {accounts}")
    try:
        for user in users:
            stock.session(user=user, password="")
        metrics = exposition(look(stock.server))
    finally:
        stock.execute(f"DROP USER {accounts}")
    assert [metrics.value("db_sessions", user=user) for user in users] == [1, 1, 1]


def test_an_account_with_no_grants_reports_what_it_can_and_its_fixes_work(sighted):
    scene = sighted.pile_up(readers=2)
    sighted.run(scene.innocent, "UPDATE customers SET n = 1")
    sighted.row_waiters(1, "UPDATE customers SET n = 2")
    with account(sighted.server) as url:
        db = look(sighted.server, url)
        assert {"sessions", "metadata_locks", "row_locks", "transactions"} <= missing(db).keys()
        assert db.connections >= 6
        assert (db.locks.waiters, db.locks.by_kind) == ({}, {"row": 1})
        assert db.session_counts is db.oldest_transaction_seconds is db.oldest_ddl_seconds is None
        sighted.execute(
            *{step for fix in missing(db).values() for step in fix.splitlines() if step.startswith("GRANT")}
        )
        assert roots(look(sighted.server, url)) == {
            (scene.holders[0], "metadata", "orders", 3),
            (scene.innocent, "row", "customers", 1),
        }


def test_process_alone_still_counts_waiters(stock):
    stock.pile_up(readers=2)
    with account(stock.server, "PROCESS ON *.*") as url:
        db = look(stock.server, url)
    assert (db.locks.waiters["metadata"], db.locks.roots) == (3, ())
    assert "metadata_locks" in missing(db)


def test_a_collector_that_loses_its_grant_fails_alone(mysql):
    with staged(mysql) as stage, account(mysql, "PROCESS ON *.*") as url:
        tables = ["setup_consumers", "setup_instruments", "threads", "metadata_locks"]
        mysql.execute(*(f"GRANT SELECT ON performance_schema.{table} TO limited" for table in tables))
        stage.pile_up(readers=2)
        with reader_for(mysql, url) as reader:
            assert reader.snapshot().locks.roots
            mysql.execute("REVOKE SELECT ON performance_schema.metadata_locks FROM limited")
            db = reader.snapshot()
            assert [run.name for run in db.collectors if not run.success] == ["metadata_locks"]
            assert (db.locks.waiters["metadata"], db.locks.roots) == (3, ())


def test_a_consumer_that_is_off_shows_as_a_missing_source(mysql):
    switch = "UPDATE performance_schema.setup_consumers SET ENABLED = '{}' WHERE NAME = 'global_instrumentation'"
    mysql.execute(switch.format("NO"))
    try:
        assert missing(look(mysql)).keys() == {"metadata_locks", "open_tables", "stored_programs"}
    finally:
        mysql.execute(switch.format("YES"))


def test_a_servers_unusual_defaults_do_not_change_the_result(sighted):
    scene = sighted.pile_up(readers=2)
    server = sighted.server
    with (
        set_globally(server, "sql_mode", "ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL"),
        set_globally(server, "autocommit", 0),
        set_globally(server, "group_concat_max_len", 4),
        set_globally(server, "sql_select_limit", 1),
    ):
        assert roots(look(server)) == {(scene.holders[0], "metadata", "orders", 3)}


def test_cancel_stops_a_statement_only_with_the_right_that_it_names(stock):
    scene = stock.pile_up(readers=1)
    with account(stock.server, "PROCESS ON *.*") as url:
        with reader_for(stock.server, url) as reader:
            right = reader.right_to_cancel()
            assert not right.available
            with pytest.raises(QueryError):
                reader.cancel(scene.ddl)
        stock.execute(right.fix)
        with reader_for(stock.server, url) as reader:
            assert reader.right_to_cancel().available
            reader.cancel(scene.ddl)
    with pytest.raises(pymysql.OperationalError, match="1317"):
        stock.answer(scene.ddl)
    assert stock.run(scene.ddl, "SELECT 1") == ((1,),)


def test_a_socket_connection_also_knows_the_loopback_address(any_mysql):
    url = any_mysql.monitor_url.replace(f"127.0.0.1:{any_mysql.port}", f"localhost?socket={any_mysql.socket}")
    assert look(any_mysql, url).addresses == {os.path.realpath(any_mysql.socket), f"127.0.0.1:{any_mysql.port}"}


@pytest.mark.parametrize("peer", ["127.0.0.1:13306", "127.0.0.1:3306", "/mounted/mysql.sock"])
def test_a_server_behind_a_tunnel_or_in_a_container_is_given_no_local_address(peer):
    variables = {"hostname": "elsewhere", "port": "3306", "socket": "/run/mysqld.sock", "skip_networking": "OFF"}
    assert server_addresses(peer, variables) == {peer}


def test_a_session_that_starts_waiting_between_two_reads_gets_neither_its_idle_time_nor_its_last_ddl(
    mysql, monkeypatch
):
    with staged(mysql) as stage:
        late = stage.session("SET timestamp = 1", "CREATE TABLE more (id INT)")
        stage.pile_up(readers=1)

        def summary_then_block(*arguments, **options):
            summary = read_summary(*arguments, **options)
            stage.block("SELECT * FROM orders", session=late)
            return summary

        monkeypatch.setattr("poolwatch.databases.mysql.collector.read_summary", summary_then_block)
        db = look(mysql, detail=True)
    assert (db.sessions[late].state, db.sessions[late].kind, db.sessions[late].seconds) == ("waiting", "other", 0)
    assert db.locks.oldest_wait_seconds["metadata"] < 3600
