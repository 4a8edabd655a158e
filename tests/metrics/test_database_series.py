from poolwatch.databases.lock_graph import locks_from
from poolwatch.metrics.database_series import MAX_TABLES, MAX_USERS
from poolwatch.model.database import DatabaseSnapshot, Down, LockWait, Session
from poolwatch.model.labels import OTHER
from tests.databases.mysql.looking import exposition


def test_a_server_that_is_down_has_a_reason_and_no_false_zeros():
    metrics = exposition(DatabaseSnapshot("db", Down("full", "too many connections")))
    assert [(one.name, one.labels.get("reason"), one.value) for one in metrics.samples] == [
        ("poolwatch_db_up", None, 0),
        ("poolwatch_db_down_reason", "full", 1),
    ]


def test_ten_thousand_tables_fold_with_right_totals_and_no_folded_session_id():
    tables = range(1, 10_001)
    waits = [LockWait("metadata", "s", f"t{n}", (100_000 + n,), 1.0, (n, 20_000 + n)) for n in tables]
    waits.append(LockWait("metadata", "s", "t5", (300_000, 300_001), 1.0, (100_005,)))
    sessions = {root: Session(root, "app", "idle") for n in tables for root in (n, 20_000 + n)}
    sessions |= {100_000 + n: Session(100_000 + n, "app", "waiting", kind="ddl") for n in tables}
    metrics = exposition(DatabaseSnapshot("db", sessions=sessions, locks=locks_from(waits, ["metadata"])))
    for name, total in [("table_lock_waiters", 10_002), ("root_blocker_waiters", 10_002), ("root_blockers", 20_000)]:
        series = metrics.series(f"db_{name}")
        assert (len(series), sum(one.value for one in series)) == (MAX_TABLES + 1, total)
    for name, of_the_worst_table in [("root_blocker_session_id", 5), ("waiting_ddl_session_id", 100_005)]:
        assert len(metrics.series(f"db_{name}")) == MAX_TABLES
        assert metrics.series(f"db_{name}", table=OTHER) == []
        assert metrics.value(f"db_{name}", table="t5") == of_the_worst_table


def test_a_series_with_two_roots_quotes_the_older():
    sessions = {1: Session(1, "app", "idle", seconds=5), 2: Session(2, "app", "idle", seconds=50)}
    locks = locks_from([LockWait("metadata", "s", "t", (3,), 1.0, (1, 2))], ["metadata"])
    assert exposition(DatabaseSnapshot("db", sessions=sessions, locks=locks)).value("db_root_blocker_session_id") == 2


def test_the_servers_own_sessions_are_marked_as_roots_and_never_offered_for_cancelling():
    sessions = {
        1: Session(1, "replicator", "active", kind="ddl", system=True),
        2: Session(2, "replicator", "waiting", kind="ddl", system=True),
    }
    locks = locks_from([LockWait("metadata", "s", "t", (2, 3), 1.0, (1,))], ["metadata"])
    metrics = exposition(DatabaseSnapshot("db", sessions=sessions, locks=locks))
    assert metrics.value("db_root_blocker_session_id", user="system user") == 1
    assert metrics.series("db_waiting_ddl_session_id") == metrics.series("db_blocking_ddl_session_id") == []


def test_users_beyond_the_cap_fold_and_one_named_like_the_fold_makes_no_duplicate():
    counts = {(f"user{n}", "idle"): 1 for n in range(500)} | {(OTHER, "idle"): 9, ("busy", "active"): 7}
    metrics = exposition(DatabaseSnapshot("db", session_counts=counts))
    assert len(metrics.series("db_sessions")) == MAX_USERS
    assert sum(one.value for one in metrics.series("db_sessions")) == 516
    assert metrics.value("db_sessions", user="busy") == 7
