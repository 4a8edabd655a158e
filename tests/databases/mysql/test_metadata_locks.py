import pytest

from poolwatch.model.database import PREPARED
from tests.databases.mysql.looking import TURN_ON_AND_OFF, exposition, look, missing, roots
from tests.remedies.scenes import plan
from tests.servers.processes import wait_until

GLOBAL_WAIT = ("Waiting for global read lock", "Waiting for backup lock")


def test_the_idle_holder_is_the_only_root_and_not_the_older_innocent_transaction(sighted):
    scene = sighted.pile_up(readers=20)
    db = look(sighted.server)
    assert db.locks.waiters == {"metadata": 21, "row": 0, "global": 0, "flush": 0, "table": 0, "user": 0}
    assert roots(db) == {(scene.holders[0], "metadata", "orders", 21)}
    assert db.sessions[scene.holders[0]].state == "idle_in_transaction"
    assert db.session_counts["app", "waiting"] == 21


def test_the_first_remedy_really_frees_the_readers_and_keeps_the_holders_transaction(sighted):
    scene = sighted.pile_up(readers=3)
    first, second = plan(look(sighted.server))
    assert (first.statement, first.loses_work) == (f"KILL QUERY {scene.ddl};", sighted.server.is_mariadb)
    assert (second.statement, second.loses_work) == (f"KILL {scene.holders[0]};", True)
    sighted.execute(first.statement)
    for reader in scene.readers:
        sighted.answer(reader)
    assert look(sighted.server).session_counts["app", "idle_in_transaction"] == 2


def test_two_holders_are_two_roots_whose_shared_waiters_count_once(sighted):
    sighted.pile_up(readers=5, holders=2)
    metrics = exposition(look(sighted.server))
    assert metrics.value("db_root_blockers", table="orders") == 2
    assert metrics.value("db_root_blocker_waiters", table="orders") == 6


def test_a_thousand_characters_of_ids_are_not_cut_short(sighted):
    sighted.pile_up(readers=300)
    assert [len(root.waiters) for root in look(sighted.server).locks.roots] == [301]


def test_a_reader_beside_lock_tables_read_is_not_blamed_for_a_waiting_writer(sighted):
    sighted.session("BEGIN", "SELECT * FROM orders")
    locker = sighted.session("LOCK TABLES orders READ")
    writer = sighted.block("UPDATE orders SET n = 1", "Waiting for table metadata lock", "Waiting for table level lock")
    db = look(sighted.server)
    assert [wait.sessions for wait in db.locks.waits] == [(writer,)]
    if db.locks.waiters["metadata"]:
        assert roots(db) == {(locker, "metadata", "orders", 1)}
    else:  # MariaDB makes this a table lock, whose holder it does not show.
        assert roots(db) == set()


def test_lock_tables_write_is_the_root_though_it_has_no_transaction(sighted):
    locker = sighted.session("LOCK TABLES orders WRITE")
    sighted.crowd(3)
    db = look(sighted.server)
    assert roots(db) == {(locker, "metadata", "orders", 3)}
    assert [remedy.statement for remedy in plan(db)] == [f"KILL {locker};"]


def test_a_running_alter_is_itself_the_root_and_cancelling_it_frees_the_readers(sighted):
    alter = sighted.running_alter()
    readers = sighted.crowd(4)
    db = look(sighted.server)
    assert roots(db) == {(alter, "metadata", "orders", 4)}
    assert exposition(db).value("db_blocking_ddl_session_id", table="orders") == alter
    assert exposition(db).series("db_waiting_ddl_session_id") == []
    (remedy,) = plan(db)
    sighted.execute(remedy.statement)
    sighted.answer(readers[0])


def test_a_rename_is_followed_from_one_table_to_the_holder_of_another(sighted):
    holder = sighted.session("BEGIN", "SELECT * FROM orders")
    sighted.block("RENAME TABLE customers TO former, orders TO customers")
    sighted.crowd(3, "SELECT * FROM customers")
    db = look(sighted.server)
    assert roots(db) == {(holder, "metadata", "orders", 4)}
    assert exposition(db).value("db_table_lock_waiters", table="customers") == 3


def test_the_holder_that_stops_a_drop_is_found(sighted):
    holder = sighted.session("BEGIN", "SELECT * FROM orders")
    sighted.block("/* deploy 7 */ drop table orders")
    sighted.crowd(2)
    assert roots(look(sighted.server)) == {(holder, "metadata", "orders", 3)}


def test_a_chain_is_followed_from_a_metadata_lock_into_a_row_lock(sighted):
    head = sighted.session("BEGIN", "UPDATE customers SET n = 1 WHERE id = 1")
    middle = sighted.session("BEGIN", "SELECT * FROM orders")
    sighted.row_waiters(1, "UPDATE customers SET n = 2 WHERE id = 1", session=middle)
    sighted.block("ALTER TABLE orders ADD COLUMN c INT")
    sighted.crowd(2)
    assert roots(look(sighted.server)) == {(head, "row", "customers", 4)}


def test_a_cycle_through_row_and_metadata_locks_names_its_members(sighted):
    one = sighted.session("BEGIN", "UPDATE customers SET n = 1 WHERE id = 1")
    other = sighted.session("BEGIN", "SELECT * FROM orders")
    sighted.row_waiters(1, "UPDATE customers SET n = 2 WHERE id = 1", session=other)
    alter = sighted.block("ALTER TABLE orders ADD COLUMN c INT")
    sighted.block("SELECT * FROM orders", session=one)
    sighted.crowd(2)
    assert {root.session_id for root in look(sighted.server).locks.roots} == {one, other, alter}


def test_a_held_global_read_lock_is_the_root_of_waiting_writers(sighted):
    backup = sighted.session("FLUSH TABLES WITH READ LOCK")
    for _ in range(2):
        sighted.block("UPDATE orders SET n = 1", *GLOBAL_WAIT)
    db = look(sighted.server)
    assert (db.locks.waiters["global"], roots(db)) == (2, {(backup, "global", "", 2)})


def test_a_user_lock_has_a_root_and_its_name_is_in_no_label(sighted):
    holder = sighted.session("SELECT GET_LOCK('invoice-4711', 0)")
    sighted.session("SELECT GET_LOCK('unrelated', 0)")
    sighted.block("SELECT GET_LOCK('invoice-4711', 600)", "User lock")
    db = look(sighted.server, detail=True)
    assert roots(db) == {(holder, "user", "", 1)}
    assert "invoice" not in exposition(db).text + repr(db)


def test_a_flush_stuck_behind_a_long_select_names_that_select(sighted):
    sighted.session("BEGIN", "SELECT * FROM orders")
    select = sighted.block("SELECT SLEEP(600) FROM orders", "User sleep")
    if sighted.server.is_mariadb:
        pytest.skip("MariaDB's FLUSH does not wait for readers")
    sighted.block("FLUSH TABLES WITH READ LOCK", "Waiting for table flush")
    sighted.crowd(2, state="Waiting for table flush")
    sighted.block("SELECT SLEEP(600) FROM customers", "User sleep")
    db = wait_until(lambda: (db := look(sighted.server)).locks.roots and db)
    assert (db.locks.waiters["flush"], roots(db)) == (3, {(select, "flush", "orders", 3)})
    assert plan(db)[0].statement == f"KILL QUERY {select};"


def test_a_myisam_writer_waits_for_the_running_reader_and_not_for_an_idle_one(stock):
    stock.create_table("log", engine="MyISAM")
    stock.session("BEGIN", "SELECT * FROM log")
    select = stock.block("SELECT SLEEP(600) FROM log", "User sleep")
    stock.block("UPDATE log SET n = 1", "Waiting for table level lock")
    db = look(stock.server)
    assert db.locks.waiters["table"] == 1
    assert roots(db) == (set() if "open_tables" in missing(db) else {(select, "table", "log", 1)})
    assert ("open_tables" in missing(db)) == stock.server.is_mariadb


@pytest.mark.parametrize("afterwards", ["left", "idle", "in another transaction"])
def test_a_prepared_transactions_metadata_lock_is_never_blamed_on_its_former_session(stock, afterwards):
    if not stock.execute("SHOW VARIABLES LIKE 'xa_detach_on_prepare'"):
        pytest.skip("only MySQL 8.0 and later keep a prepared transaction's metadata locks")
    former = stock.session("XA START 'x'", "UPDATE orders SET n = 1", "XA END 'x'", "XA PREPARE 'x'")
    if afterwards == "left":
        stock.disconnect(former)
    elif afterwards != "idle":
        stock.run(former, "BEGIN", "UPDATE customers SET n = 1")
    holder = stock.session("SET autocommit = 0", "SELECT * FROM orders")
    stock.block("ALTER TABLE orders ADD COLUMN c INT")
    assert roots(look(stock.server)) == {(PREPARED, "metadata", "orders", 1), (holder, "metadata", "orders", 1)}


def test_a_server_that_hides_metadata_locks_gives_waiters_and_the_ddl_but_blames_nobody(blind):
    scene = blind.pile_up(readers=5)
    db = look(blind.server)
    metrics = exposition(db)
    assert metrics.value("db_lock_waiters", kind="metadata") == 6
    assert metrics.value("db_source_available", source="metadata_locks") == 0
    assert metrics.value("db_waiting_ddl_session_id", schema=blind.schema, table="orders") == scene.ddl
    assert metrics.series("db_root_blockers") == metrics.series("db_table_lock_waiters") == []
    assert [remedy.statement for remedy in plan(db)] == [f"KILL QUERY {scene.ddl};"]


def test_the_printed_fix_applied_during_an_incident_finds_the_root_or_blames_nobody(blind):
    scene = blind.pile_up(readers=2)
    fix = missing(look(blind.server))["metadata_locks"]
    blind.execute(*(step for step in fix.splitlines() if not step.startswith("--")))
    try:
        blind.crowd(1)
        db = look(blind.server)
    finally:
        blind.execute(TURN_ON_AND_OFF[blind.server.flavour][1])
    assert "metadata_locks" not in missing(db)
    # The instrument misses locks that were already held, and the plugin does not.
    assert roots(db) == ({(scene.holders[0], "metadata", "orders", 4)} if blind.server.is_mariadb else set())


def test_tables_that_differ_only_in_case_or_hold_odd_characters_stay_apart(sighted):
    names = ["Orders", 'we`ird "\\ na\nme%s', "ünï.cödé"]
    holders = {}
    for name in names:
        sighted.create_table(name)
        table = f"`{name.replace('`', '``')}`"
        holders[name] = sighted.session("BEGIN", f"SELECT * FROM {table}")
        sighted.block(f"ALTER TABLE {table} ADD COLUMN c INT")
    sighted.session("BEGIN", "SELECT * FROM orders")
    series = exposition(look(sighted.server)).series("db_root_blocker_session_id")
    assert {one.labels["table"]: one.value for one in series} == holders


def test_the_holder_that_stops_the_truncation_of_a_partition_is_found(sighted):
    sighted.execute("ALTER TABLE orders PARTITION BY HASH (id) PARTITIONS 2")
    holder = sighted.session("BEGIN", "SELECT * FROM orders")
    sighted.block("ALTER TABLE orders TRUNCATE PARTITION p0")
    sighted.crowd(3)
    assert roots(look(sighted.server)) == {(holder, "metadata", "orders", 4)}
