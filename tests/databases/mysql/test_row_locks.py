import time
from dataclasses import replace

import pymysql
import pytest

from poolwatch.databases.mysql import collector, row_locks
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.diagnosis.lock_tree import lock_tree
from poolwatch.model.database import PREPARED
from tests.databases.mysql.looking import exposition, look, reader_for, roots, skipped, statements_sent_by_monitor
from tests.remedies.scenes import plan
from tests.servers.processes import wait_until

HOLD = ("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")


def test_a_hot_row_counts_sessions_not_pairs_and_has_one_root(stock):
    stock.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 2")
    holder = stock.session(*HOLD)
    stock.row_waiters(30)
    db = look(stock.server)
    assert db.locks.waiters["row"] == db.session_counts["app", "waiting"] == 30
    assert roots(db) == {(holder, "row", "orders", 30)}
    assert exposition(db).value("db_table_lock_waiters", kind="row", schema=stock.schema, table="orders") == 30
    assert [(node.ids, node.held_up) for node in lock_tree(db)] == [((holder,), 30)]


def test_the_holder_of_a_newly_inserted_row_is_the_root_and_not_the_waiter(stock):
    holder = stock.session("BEGIN", "INSERT INTO orders VALUES (9, 0)")
    stock.row_waiters(1, "UPDATE orders SET n = 1 WHERE id = 9")
    assert roots(look(stock.server)) == {(holder, "row", "orders", 1)}


def test_a_partitioned_table_is_named_without_its_partition(stock):
    stock.execute("ALTER TABLE orders PARTITION BY HASH (id) PARTITIONS 2")
    holder = stock.session(*HOLD)
    stock.row_waiters(1)
    assert roots(look(stock.server)) == {(holder, "row", "orders", 1)}


def test_a_read_only_holder_is_found_but_never_confused_with_another(stock):
    holder = stock.session("BEGIN", "SELECT * FROM orders WHERE id = 1 LOCK IN SHARE MODE")
    stock.row_waiters(1)
    stock.row_waiters(1, "SELECT * FROM orders WHERE id = 1 LOCK IN SHARE MODE")
    assert roots(look(stock.server)) == {(holder, "row", "orders", 2)}
    stock.session("BEGIN", "SELECT * FROM customers LOCK IN SHARE MODE")
    # MariaDB gives both readers the same transaction id, so they are only suspects.
    assert roots(look(stock.server)) == (set() if stock.server.is_mariadb else {(holder, "row", "orders", 2)})


def test_an_orphaned_xa_transaction_is_a_root_with_its_own_remedy(stock):
    stock.disconnect(stock.session("XA START 'x'", HOLD[1], "XA END 'x'", "XA PREPARE 'x'"))
    stock.row_waiters(2)
    db = look(stock.server)
    assert roots(db) == {(PREPARED, "row", "orders", 2)}
    assert exposition(db).value("db_sessions", state="prepared") == 1
    assert [remedy.statement for remedy in plan(db)] == ["XA RECOVER;"]


def test_where_row_waits_go_unread_the_count_is_exact_and_no_victim_is_blamed(sighted, monkeypatch):
    monkeypatch.setattr(row_locks, "MAX_ROW_WAITERS", 2)
    monkeypatch.setattr(row_locks, "MAX_STATUS_WAITERS", 2)
    monkeypatch.setattr(Capabilities, "long_row_queues", False)
    holder = sighted.session(*HOLD)
    sighted.row_waiters(3)
    sighted.block("ALTER TABLE orders ADD COLUMN c INT")
    with reader_for(sighted.server) as reader, statements_sent_by_monitor(sighted.server) as sent:
        db = reader.snapshot()
    reads = [statement for statement in sent if not statement.endswith("limit 0")]
    assert any("global status" in statement for statement in reads)
    assert not [one for one in reads if "innodb_trx" in one or "lock_waits" in one or "innodb status" in one]
    metrics = exposition(db)
    assert metrics.value("db_lock_waiters", kind="row") == 3
    assert metrics.value("db_lock_oldest_wait_seconds", kind="row") is None
    assert metrics.value("db_collector_skipped", collector="row_locks") == 1
    assert {root.session_id for root in db.locks.roots} == {holder}
    assert (db.oldest_transaction_seconds is None) == ("transactions" in skipped(db))


def test_tables_that_stall_when_many_locks_are_held_are_never_read(stock):
    stock.session(*HOLD)
    stock.row_waiters(1)
    with statements_sent_by_monitor(stock.server) as sent:
        assert look(stock.server, detail=True).locks.roots
    assert any("lock_waits" in statement for statement in sent)
    assert not [one for one in sent if ".data_locks" in one or "sys." in one or "information_schema.tables" in one]


def test_polling_without_a_pause_does_not_keep_innodbs_cache_stale(stock):
    with reader_for(stock.server) as reader:
        reader.snapshot()
        holder = stock.session(*HOLD)
        wait_until(lambda: ("app", "idle_in_transaction") in reader.snapshot().session_counts, interval=0)
        stock.row_waiters(1)
        wait_until(lambda: roots(reader.snapshot()) == {(holder, "row", "orders", 1)}, interval=0)
        stock.row_waiters(1)
        wait_until(lambda: roots(reader.snapshot()) == {(holder, "row", "orders", 2)}, interval=0)


def test_the_oldest_row_wait_is_the_waits_age(stock):
    stock.session(*HOLD)
    began = time.monotonic()
    stock.row_waiters(1)
    age = wait_until(lambda: look(stock.server).locks.oldest_wait_seconds["row"])
    assert age <= time.monotonic() - began + 1


def test_deadlocks_and_lock_wait_timeouts_are_counted(stock):
    before = look(stock.server)
    one, other = stock.session(*HOLD), stock.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 2")
    with pytest.raises(pymysql.OperationalError, match="1205"):
        stock.session("SET innodb_lock_wait_timeout = 1", HOLD[1])
    # The lighter transaction is the victim. MySQL 5.7 counts a deadlock only if that one was already waiting.
    stock.run(other, "UPDATE customers SET n = 1")
    stock.row_waiters(1, "UPDATE orders SET n = 2 WHERE id = 2", session=one)
    stock.run(other, HOLD[1])
    with pytest.raises(pymysql.OperationalError, match="1213"):
        stock.answer(one)
    after = look(stock.server)
    assert (after.deadlocks - before.deadlocks, after.lock_wait_timeouts - before.lock_wait_timeouts) == (1, 1)


def test_a_holders_idleness_does_not_include_its_last_statement(stock):
    holder = stock.session(*HOLD, "DO SLEEP(2.1)")
    began = time.monotonic()
    stock.row_waiters(1)
    db = look(stock.server)
    assert db.idle_error_seconds <= 1
    assert db.sessions[holder].seconds - db.idle_error_seconds <= time.monotonic() - began + 1


def test_a_session_that_joins_the_queue_between_two_reads_is_no_root_of_those_behind_it(stock, monkeypatch):
    holder, late = stock.session(*HOLD), stock.session("BEGIN")
    last = stock.session()
    read_summary = collector.read_summary

    def summary_then_queue(*arguments, **options):
        summary = read_summary(*arguments, **options)
        summary.group_of[last] = replace(summary.group_of[last], idle=False)  # As if it had just begun its statement.
        for session in (late, last):
            stock.row_waiters(1, session=session)
        return summary

    monkeypatch.setattr(collector, "read_summary", summary_then_queue)
    assert roots(look(stock.server)) == {(holder, "row", "orders", 1)}
