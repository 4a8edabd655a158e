import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import NullPool, create_engine, event, exc
from sqlalchemy.orm import Session

from poolwatch.tracking import connections


@pytest.fixture
def engine(watcher, tmp_path):
    return lambda **options: watcher.watch(create_engine(f"sqlite:///{tmp_path}/shop.db", **options))


def test_dispose_keeps_it_watched_once_with_its_counters(engine, watcher):
    engine = engine(pool_size=3, max_overflow=2)
    for _ in range(3):
        engine.connect().close()
        engine.dispose()
        watcher.watch(engine)
    with engine.connect():
        watcher.expect(
            "connection_pool",
            acquire_seconds_count=4,
            connections_opened_total=4,
            connections_closed_total=3,
            in_use=1,
            max=5,
        )


@pytest.mark.parametrize("close", [True, False])
def test_connections_held_across_dispose_stay_in_use(engine, watcher, close):
    engine = engine(pool_size=3, max_overflow=2)
    with engine.connect(), engine.connect():
        engine.dispose(close=close)
        gc.collect()
        watcher.expect("connection_pool", in_use=2, max=5)
        with engine.connect():
            watcher.expect("connection_pool", in_use=3, max=5)
    watcher.expect("connection_pool", in_use=0, hold_seconds_count=3)


def test_a_recreated_pool_that_is_discarded_changes_nothing(engine, watcher):
    engine = engine(pool_size=3, max_overflow=2)
    engine.connect().close()
    spare = engine.pool.recreate()
    watcher.expect("connection_pool", idle=1, max=5)
    del spare
    gc.collect()
    with engine.connect():
        watcher.expect("connection_pool", in_use=1, max=5, acquire_seconds_count=2)


@pytest.mark.parametrize("unlimited", [{"max_overflow": -1}, {"pool_size": 0}, {"poolclass": NullPool}])
def test_an_unlimited_pool_has_no_maximum_and_no_ratio(engine, watcher, unlimited):
    with engine(**unlimited).connect():
        watcher.expect("connection_pool", in_use=1, max=None, utilization_ratio=None)


@pytest.mark.parametrize("end", ["detach", "invalidate", "forget"])
def test_a_checkout_that_ends_without_close_leaves_the_books(engine, watcher, end):
    engine = engine()
    connection = engine.connect()
    if end == "forget":
        del connection
        gc.collect()
    else:
        getattr(connection, end)()
    watcher.expect("connection_pool", in_use=0, oldest_checkout_seconds=0, hold_seconds_count=1)


def test_a_failed_connect_is_neither_a_timeout_nor_a_waiter(watcher, tmp_path):
    engine = watcher.watch(create_engine(f"sqlite:///{tmp_path}/no/such/folder.db"))
    with pytest.raises(exc.OperationalError):
        engine.connect()
    watcher.expect("connection_pool", waiters=0, in_use=0, acquire_timeouts_total=0, connections_opened_total=0)


def test_checkouts_from_before_watch_are_in_use_and_listeners_still_run(watcher, tmp_path):
    engine, checkins = create_engine(f"sqlite:///{tmp_path}/shop.db"), []
    event.listen(engine, "checkin", lambda *_: checkins.append(None))
    with engine.connect():
        watcher.watch(engine)
        watcher.expect("connection_pool", in_use=1, connections_opened_total=1)
    watcher.expect("connection_pool", in_use=0, idle=1)
    assert len(checkins) == 1


def test_an_in_memory_engine_works_through_a_session(watcher):
    engine = watcher.watch(create_engine("sqlite://"))
    with Session(engine) as session:
        assert session.connection().exec_driver_sql("SELECT 7").scalar() == 7
        watcher.expect("connection_pool", in_use=1)
    watcher.expect("connection_pool", in_use=0, hold_seconds_count=1)


def test_a_dropped_engine_is_freed(engine, watcher):
    engine = engine()
    engine.connect().close()
    pool = weakref.ref(engine.pool)
    del engine
    gc.collect()
    assert pool() is None
    watcher.expect("connection_pool", in_use=None, hold_seconds_count=1)


def test_connections_held_beyond_the_threshold_are_counted(engine, watcher, monkeypatch):
    monkeypatch.setattr(connections, "LONG_HOLD_SECONDS", 1.0)
    with engine().connect():
        watcher.expect("connection_pool", long_held=1)
    watcher.expect("connection_pool", long_held=0)


def test_workers_are_linked_to_the_connection_pool_that_they_wait_for(engine, watcher, gate):
    engine, web = engine(pool_size=1, max_overflow=0), watcher.watch(ThreadPoolExecutor(5), "web")
    with engine.connect():
        web.submit(gate.wait)
        for executor in (web, web, web, ThreadPoolExecutor(1)):
            executor.submit(lambda: engine.connect().close())
        watcher.expect("connection_pool", waiters=4)
        assert watcher.value("executor_workers_waiting_for_connection", pool="web", connection_pool="main") == 3
    watcher.expect("connection_pool", waiters=0)
    assert watcher.value("executor_workers_waiting_for_connection") is None
