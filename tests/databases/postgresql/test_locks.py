import random
import time

import psycopg
import pytest

from poolwatch.databases import collecting
from poolwatch.databases.postgresql.lock_queues import MODES
from poolwatch.databases.target import TaskTable
from poolwatch.model.database import PREPARED
from tests.remedies.scenes import plan
from tests.servers.processes import wait_until
from tests.staging.postgresql import staged


def roots(db):
    return {(one.session_id, one.kind, one.schema, one.table, len(one.waiters)) for one in db.locks.roots}


def run_of(db, name):
    return next(run for run in db.collectors if run.name == name)


def test_a_pile_up_is_traced_through_the_alter_to_the_idle_transaction(stage, reader):
    scene = stage.pile_up(30)
    db = reader.snapshot()
    assert db.locks.waiters == {"metadata": 31, "row": 0, "table": 0, "user": 0}
    assert roots(db) == {(scene.holders[0], "metadata", "public", "orders", 31)}
    assert (db.sessions[scene.holders[0]].user, db.sessions[scene.holders[0]].state) == ("app", "idle_in_transaction")
    assert db.sessions[scene.ddl].statement == "ALTER TABLE orders ADD COLUMN note varchar(?) DEFAULT ?"
    assert all(run.success for run in db.collectors)


def test_the_first_remedy_is_postgresqls_own_and_clears_the_pile_up(stage, reader):
    scene = stage.pile_up(3)
    cancel, terminate = plan(reader.snapshot())
    assert terminate.statement == f"SELECT pg_terminate_backend({scene.holders[0]});"
    stage.execute(cancel.statement)
    for session in scene.readers:
        stage.answer(session)
    assert reader.snapshot().locks.waiters["metadata"] == 0


def test_a_running_alter_is_itself_the_root(stage, reader):
    alter = stage.running_alter()
    stage.crowd(4)
    db = reader.snapshot()
    assert roots(db) == {(alter, "metadata", "public", "orders", 4)}
    assert (db.sessions[alter].kind, db.sessions[alter].state) == ("ddl", "active")


def test_a_reader_beside_a_share_lock_is_not_blamed_for_the_writers(stage, reader):
    stage.session("BEGIN", "SELECT * FROM orders")
    holder = stage.session("BEGIN", "LOCK orders IN SHARE MODE")
    stage.row_waiters(3)
    assert roots(reader.snapshot()) == {(holder, "metadata", "public", "orders", 3)}


def test_a_hot_row_counts_sessions_in_two_groups_and_names_its_table(stage, reader):
    holder = stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")
    stage.row_waiters(60)
    db = reader.snapshot()
    assert db.locks.waiters["row"] == 60
    assert roots(db) == {(holder, "row", "public", "orders", 60)}
    assert len(db.locks.waits) == 2


def test_a_wait_on_a_duplicate_key_names_the_table_only_if_the_waiter_writes_to_no_other(stage, reader):
    holder = stage.session("BEGIN", "INSERT INTO orders VALUES (9, 0)")
    stage.block("INSERT INTO orders VALUES (9, 0)")
    stage.block("INSERT INTO orders VALUES (9, 0)", session=stage.session("BEGIN", "UPDATE customers SET n = 1"))
    assert roots(reader.snapshot()) == {(holder, "row", "public", "orders", 1), (holder, "row", "", "", 1)}


def test_an_advisory_lock_is_a_user_lock_held_by_an_idle_session(stage, reader):
    stage.session("SELECT pg_advisory_lock(1, 23)")
    holder = stage.session("SELECT pg_advisory_lock(12, 3)")
    stage.crowd(3, "SELECT pg_advisory_lock(12, 3)")
    db = reader.snapshot()
    assert roots(db) == {(holder, "user", "", "", 3)}
    assert db.sessions[holder].state == "idle"


def test_a_chain_is_walked_across_kinds_of_lock(stage, reader):
    root = stage.session("BEGIN", "UPDATE customers SET n = 1")
    stage.block("UPDATE customers SET n = 2", session=stage.session("BEGIN", "SELECT * FROM orders"))
    stage.block("TRUNCATE orders")
    stage.crowd(3)
    assert roots(reader.snapshot()) == {(root, "row", "public", "customers", 5)}


def test_a_concurrent_index_build_names_the_transaction_that_it_waits_out(stage, reader):
    holder = stage.session("BEGIN", "UPDATE orders SET n = 1")
    stage.block("CREATE INDEX CONCURRENTLY ON orders (n)")
    assert roots(reader.snapshot()) == {(holder, "metadata", "public", "orders", 1)}


def test_a_prepared_transaction_is_the_root_of_row_and_table_waits(stage, reader):
    stage.session("BEGIN", "UPDATE orders SET n = 1", "UPDATE customers SET n = 1", "PREPARE TRANSACTION 'orphan'")
    stage.row_waiters(2)
    stage.block("TRUNCATE customers")
    db = reader.snapshot()
    assert roots(db) == {(PREPARED, "row", "public", "orders", 2), (PREPARED, "metadata", "public", "customers", 1)}
    assert db.session_counts["app", "prepared"] == 1
    assert db.oldest_idle_transaction_seconds == db.sessions[PREPARED].seconds > 0
    assert stage.execute(plan(db)[0].statement)[0][1] == "orphan"


def test_a_parallel_query_blocks_as_one_session(stage, reader):
    setting = "force_parallel_mode" if stage.server.flavour == "postgresql-14" else "debug_parallel_query"
    holder = stage.send("SELECT pg_sleep(600) FROM orders", stage.session(f"SET {setting} = on"))
    wait_until(
        lambda: stage.execute(f"SELECT 1 FROM pg_stat_activity WHERE leader_pid = {holder} AND wait_event = 'PgSleep'")
    )
    stage.block("TRUNCATE orders")
    db = reader.snapshot()
    assert roots(db) == {(holder, "metadata", "public", "orders", 1)}
    assert db.session_counts["app", "active"] == 1


def test_the_age_is_the_waits_and_not_the_statements(stage, reader):
    stage.session("SELECT pg_advisory_lock(5)")
    began = time.monotonic()
    stage.block("SELECT pg_sleep(1), pg_advisory_lock(5)")
    age = wait_until(lambda: reader.snapshot().locks.oldest_wait_seconds["user"])
    assert 0 < age <= time.monotonic() - began - 1


def test_a_holder_that_jumps_the_queue_is_not_said_to_wait_for_the_alter(stage, reader):
    root = stage.session("BEGIN", "LOCK orders IN SHARE MODE")
    jumper = stage.session("BEGIN", "SELECT * FROM orders")
    stage.block("TRUNCATE orders")
    stage.block("UPDATE orders SET n = 1", session=jumper)
    assert next(wait.blockers for wait in reader.snapshot().locks.waits if jumper in wait.sessions) == (root,)


def test_blockers_agree_with_the_servers_own_for_every_pair_of_modes_and_for_random_queues(stage, reader):
    names = ["ACCESS SHARE", "ROW SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE", "SHARE", "SHARE ROW EXCLUSIVE"]
    names += ["EXCLUSIVE", "ACCESS EXCLUSIVE"]
    assert len(names) == len(MODES)
    chance = random.Random(0)
    queues = [[held, asked] for held in names for asked in names] + [chance.choices(names, k=8) for _ in range(25)]
    sessions = [stage.session() for _ in range(8)]
    for queue in queues:
        for session, mode in zip(sessions, queue, strict=False):
            stage.send(f"BEGIN; LOCK orders IN {mode} MODE", session)
            settled = "relation = 'orders'::regclass AND (granted OR waitstart IS NOT NULL)"
            wait_until(lambda: stage.execute(f"SELECT 1 FROM pg_locks WHERE pid = {session} AND {settled}"), interval=0)  # noqa: B023
        theirs = dict(stage.execute("SELECT pid, pg_blocking_pids(pid) FROM pg_locks WHERE NOT granted"))
        ours = {one: set(wait.blockers) for wait in reader.snapshot().locks.waits for one in wait.sessions}
        assert ours.keys() == theirs.keys(), queue
        for waiter, blockers in ours.items():
            assert set(theirs[waiter]) - theirs.keys() <= blockers <= set(theirs[waiter]), queue
            assert blockers, queue
        for session in sessions[: len(queue)]:
            stage.answer(session)
            stage.run(session, "ROLLBACK")


def test_a_table_of_another_database_is_named_with_one_brief_visit(stage, postgresql, reader_of):
    stage.execute("CREATE VIEW recent AS SELECT * FROM orders")
    holder = stage.session("BEGIN", "LOCK orders")
    stage.crowd(3, "SELECT * FROM recent")
    reader = reader_of(postgresql.monitor_url)
    assert roots(reader.snapshot()) == {(holder, "metadata", f"{stage.database}.public", "orders", 3)}
    wait_until(lambda: stage.execute("SELECT count(*) FROM pg_stat_activity WHERE usename = 'monitor'") == [(1,)])
    stage.execute(f"REVOKE CONNECT ON DATABASE {stage.database} FROM PUBLIC")
    db = reader.snapshot()
    assert run_of(db, "table_names").success
    assert db.locks.roots[0].schema == f"{stage.database}.public"


@pytest.mark.parametrize("obstacle", ["no right to connect", "task tables"])
def test_where_it_cannot_visit_it_names_the_table_from_statements_and_says_so(stage, postgresql, reader_of, obstacle):
    scene = stage.pile_up(3)
    tasks = (TaskTable("public", "jobs", "status", "at", ("new",)),) if obstacle == "task tables" else ()
    if not tasks:
        stage.execute(f"REVOKE CONNECT ON DATABASE {stage.database} FROM PUBLIC")
    db = reader_of(postgresql.monitor_url, task_tables=tasks).snapshot()
    assert roots(db) == {(scene.holders[0], "metadata", stage.database, "orders", 4)}
    assert "named from statements" in run_of(db, "table_names").detail


def test_it_does_not_queue_to_log_in_to_a_database_whose_catalogue_is_locked(stage, postgresql, reader_of):
    waiter, locker = stage.session(), stage.session("BEGIN", "LOCK pg_class", user="postgres")
    stage.send("SELECT * FROM orders", waiter)
    reader = reader_of(postgresql.monitor_url)
    try:
        db = wait_until(lambda: (db := reader.snapshot()).locks.roots and db)
        assert "its catalogue is locked" in run_of(db, "table_names").detail
        assert db.locks.roots[0].session_id == locker
    finally:
        stage.run(locker, "ROLLBACK")


def test_waiters_are_still_counted_while_pg_locks_is_rested(stage, reader, monkeypatch):
    stage.pile_up(3)
    monkeypatch.setattr(collecting, "SLOW_READ_SECONDS", 0)
    monkeypatch.setattr(collecting, "REST_PER_SECOND_READ", 1e9)
    reader.snapshot()
    db = reader.snapshot()
    assert run_of(db, "locks").skipped
    assert (db.locks.waiters["metadata"], db.locks.oldest_wait_seconds.get("metadata"), db.locks.roots) == (4, None, ())


def test_a_locked_catalogue_costs_only_the_collector_that_needs_it(stage, reader):
    scene = stage.pile_up(3)
    reader.snapshot()
    locker = stage.session("BEGIN", "LOCK pg_namespace", user="postgres")
    db = reader.snapshot()
    stage.run(locker, "ROLLBACK")
    assert [(run.name, "lock timeout" in run.detail) for run in db.collectors if not run.success] == [
        ("table_names", True)
    ]
    assert roots(db) == {(scene.holders[0], "metadata", "public", "orders", 4)}


def test_deadlocks_are_counted_and_the_count_outlives_their_database(postgresql, reader_of):
    reader = reader_of(postgresql.monitor_url)
    before = reader.snapshot().deadlocks
    with staged(postgresql) as stage:
        first = stage.session("SET deadlock_timeout = '1h'", "BEGIN", "LOCK orders", user="postgres")
        second = stage.session("SET deadlock_timeout = '10ms'", "BEGIN", "LOCK customers", user="postgres")
        stage.block("LOCK customers", session=first)
        with pytest.raises(psycopg.errors.DeadlockDetected):
            stage.run(second, "LOCK orders")
        stage.connections[second].close()
        wait_until(lambda: reader.snapshot().deadlocks == before + 1, interval=0.3)
    assert reader.snapshot().deadlocks == before + 1


def test_a_concurrent_reindex_waits_over_the_table_that_it_names(stage, reader_of):
    writer = stage.session("BEGIN", "UPDATE orders SET n = 1")
    stage.block("REINDEX TABLE CONCURRENTLY public.orders")
    (wait,) = reader_of(stage.monitor_url).snapshot(detail=True).locks.waits
    assert (wait.schema, wait.table, wait.blockers) == ("public", "orders", (writer,))
