"""More row waiters than the server can list, and a count of them that has drifted."""

import pytest

from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.innodb import MAX_ROW_WAITERS
from poolwatch.diagnosis.lock_tree import suspects
from tests.databases.mysql.looking import exposition, look, reader_for, roots, skipped, statements_sent_by_monitor
from tests.staging.mysql import staged

HOLD = "UPDATE orders SET n = 1 WHERE id = {}"
LONG = MAX_ROW_WAITERS + 1


@pytest.fixture
def indexed(stock):
    if stock.server.flavour not in ("mysql-8.4", "mysql-9"):
        pytest.skip("it cannot look up one waiter's blockers without stalling")
    return stock


@pytest.fixture
def capped(stock):
    if stock.server.flavour in ("mysql-8.4", "mysql-9"):
        pytest.skip("it has no cap")
    return stock


def test_each_long_queue_has_its_root_beside_an_older_idle_transaction_and_waits_are_never_listed(indexed):
    indexed.session("BEGIN", HOLD.format(3))
    updater = indexed.session("BEGIN", HOLD.format(1))
    inserter = indexed.session("BEGIN", "INSERT INTO orders VALUES (9, 0)")
    reader = indexed.session("BEGIN", "SELECT * FROM customers WHERE id = 1 FOR SHARE")
    indexed.row_waiters(LONG)
    indexed.row_waiters(20, HOLD.format(9))
    indexed.row_waiters(1, "UPDATE customers SET n = 1 WHERE id = 1")
    indexed.row_waiters(4, "SELECT * FROM customers WHERE id = 1 FOR SHARE")
    with statements_sent_by_monitor(indexed.server) as sent:
        db = look(indexed.server)
    assert roots(db) == {
        (updater, "row", "orders", LONG),
        (inserter, "row", "orders", 20),
        (reader, "row", "customers", 5),
    }
    assert db.locks.waiters["row"] == db.session_counts["app", "waiting"] == LONG + 25
    reads = [one for one in sent if "data_lock_waits" in one and not one.endswith("limit 0")]
    assert reads
    assert all("requesting_engine_lock_id =" in one for one in reads)


def test_a_holder_of_many_rows_is_the_root_of_all_their_short_queues(indexed):
    indexed.fill("orders", 1000)
    holder = indexed.session("BEGIN", "UPDATE orders SET n = 1")
    for row in range(10, 50):
        indexed.row_waiters(4, HOLD.format(row))
    assert roots(look(indexed.server)) == {(holder, "row", "orders", 160)}


def test_above_the_cap_there_is_the_table_and_suspects_and_no_costly_read(capped):
    innocent, holder = capped.session("BEGIN", HOLD.format(3)), capped.session("BEGIN", HOLD.format(1))
    capped.row_waiters(LONG, b"UPDATE orders SET n = LENGTH(_binary'\xff') WHERE id = 1")
    with statements_sent_by_monitor(capped.server) as sent:
        db = look(capped.server, detail=True)
    reads = [statement for statement in sent if not statement.endswith("limit 0")]
    assert "show engine innodb status" in reads
    assert not [statement for statement in reads if "innodb_trx" in statement or "lock_waits" in statement]
    assert "row_locks" in skipped(db)
    assert exposition(db).value("db_table_lock_waiters", table="orders") == db.locks.waiters["row"] == LONG
    assert roots(db) == set()
    assert {one.id for one in suspects(db)} == {innocent, holder}


def test_above_the_cap_a_root_is_remembered_for_as_long_as_its_transaction_lasts(capped):
    capped.session("BEGIN", HOLD.format(3))
    holder = capped.session("BEGIN", HOLD.format(1))
    with reader_for(capped.server) as reader:
        capped.row_waiters(1, session=capped.session("BEGIN"))
        reader.snapshot()
        capped.row_waiters(LONG)
        assert roots(reader.snapshot()) == {(holder, "row", "orders", LONG + 1)}
        capped.run(holder, "COMMIT", "BEGIN", HOLD.format(2))  # The first waiter now keeps the row.
        db = reader.snapshot()
    assert (roots(db), db.locks.waiters["row"]) == (set(), LONG)


@pytest.mark.parametrize("drift", [-2, -1, 10, 500])
def test_a_count_that_has_drifted_hides_no_root_and_invents_no_waiter(stock, monkeypatch, drift):
    query = Connection.query

    def drifted(connection, sql, *params):
        rows, counter = query(connection, sql, *params), "Innodb_row_lock_current_waits"
        return [(name, (int(n) + drift * (name == counter)) % 2**64) for name, n in rows] if counter in sql else rows

    monkeypatch.setattr(Connection, "query", drifted)
    for _ in range(3):
        stock.block("SELECT SLEEP(600)", "User sleep")
    assert look(stock.server).locks.waiters["row"] == 0
    holder = stock.session("BEGIN", HOLD.format(1))
    stock.row_waiters(1)
    db = look(stock.server)
    assert (roots(db), db.locks.waiters["row"]) == ({(holder, "row", "orders", 1)}, 1)


def test_tables_that_another_monitor_keeps_stale_do_not_hide_a_queue(mysql, monkeypatch):
    query, cached = Connection.query, {}

    def stale(connection, sql, *params):
        rows = query(connection, sql, *params)
        return cached.setdefault(sql, rows) if "INNODB_TRX" in sql else rows

    monkeypatch.setattr(Connection, "query", stale)
    with staged(mysql) as stage:
        stage.session("BEGIN", HOLD.format(1))
        stage.block("SELECT SLEEP(600)", "User sleep")
        stage.row_waiters(1)
        look(mysql)
        stage.row_waiters(9)
        assert exposition(look(mysql)).value("db_table_lock_waiters", table="orders") == 10
