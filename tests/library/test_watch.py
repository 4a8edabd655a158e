import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import create_engine

import poolwatch
from poolwatch.api.registries import trackers_for
from poolwatch.model.labels import MAX_NAMES, OTHER
from tests.library.watcher import Watcher
from tests.servers.processes import wait_until


def run_python(program):
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_import_starts_nothing_and_watch_loads_no_server_or_driver():
    run_python("""
import gc, sys, threading
heavy = {"aiohttp", "pymysql", "psycopg", "sqlalchemy", "yaml"}
import poolwatch
assert not (heavy | {"prometheus_client", "psutil"}) & set(sys.modules)
assert threading.active_count() == 1 and not gc.callbacks

from concurrent.futures import ThreadPoolExecutor
from prometheus_client import generate_latest
assert b"poolwatch" not in generate_latest()
pool = poolwatch.watch(ThreadPoolExecutor(3), name="orders")
text = generate_latest().decode()
assert 'poolwatch_executor_workers_max{pool="orders"} 3.0' in text
series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
assert len(series) == len(set(series)) and "poolwatch_process_threads" in series
assert not {"pymysql", "psycopg", "sqlalchemy", "yaml", "poolwatch.web"} & set(sys.modules)
assert threading.active_count() == 1
""")


def test_watching_twice_counts_once_and_keeps_the_first_name(watcher):
    pool, second_registry = watcher.watch(ThreadPoolExecutor(1), "first"), Watcher()
    watcher.watch(pool, "first")
    watcher.watch(pool, "second")
    second_registry.watch(pool, "first")
    pool.submit(int).result()
    for one in (watcher, second_registry):
        assert [(s.labels, s.value) for s in one.scrape().series("executor_tasks_submitted_total")] == [
            ({"pool": "first"}, 1)
        ]


def test_a_pool_recreated_under_a_name_continues_its_counters_in_bounded_memory(watcher):
    for _ in range(200):
        with watcher.watch(ThreadPoolExecutor(1)) as pool:
            pool.submit(int)
    assert len(trackers_for(watcher.registry)._trackers) < 40
    pool = watcher.watch(ThreadPoolExecutor(5))
    watcher.expect("executor", tasks_submitted_total=200, run_seconds_count=200, workers_max=5)


def test_pools_that_share_a_name_sum_their_counts_and_show_the_worst_member(watcher, gate):
    jammed, healthy = watcher.watch(ThreadPoolExecutor(1)), watcher.watch(ThreadPoolExecutor(9))
    for _ in range(3):
        jammed.submit(gate.wait)
    wait_until(lambda: watcher.value("executor_stalled_seconds") > 0.2)
    healthy.submit(int).result()
    watcher.expect("executor", tasks_submitted_total=4, workers_max=10, workers_busy=1, utilization_ratio=1)
    assert watcher.value("executor_stalled_seconds") > 0.2
    assert watcher.value("executor_queue_capacity") is None


def test_pools_beyond_the_cap_fold_into_one_series(watcher):
    pools = [watcher.watch(ThreadPoolExecutor(2), f"pool-{number}") for number in range(MAX_NAMES + 7)]
    workers = {one.name: one.max_workers for one in watcher.snapshot().executors}
    assert len(workers) == MAX_NAMES + 1
    assert workers[OTHER] == 14
    assert sum(workers.values()) == 2 * len(pools)


@pytest.mark.parametrize("thing", ["mysql://app:hunter2@db", None, ThreadPoolExecutor, {"password": "hunter2"}])
def test_an_unsupported_object_is_refused_by_its_type_alone(watcher, thing):
    with pytest.raises(poolwatch.UnsupportedPoolError, match=r"cannot watch .* sqlalchemy Engine") as refusal:
        watcher.watch(thing)
    assert "hunter2" not in str(refusal.value)
    assert watcher.scrape().text == ""


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "blank"),
        (" ", "blank"),
        (7, "not int"),
        (["main"], "not list"),
        ("a\nb", "printable"),
        ("\udc80", "printable"),
        ("x" * 201, "at most 200"),
        ("mysql://app:hunter2@db/shop", "password"),
        (OTHER, "kept for"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(watcher, name, cause):
    for use in (lambda: watcher.watch(ThreadPoolExecutor(1), name), lambda: poolwatch.operation(name)):
        with pytest.raises(poolwatch.ConfigError, match=cause) as refusal:
            use()
        assert "hunter2" not in str(refusal.value)


def test_an_odd_name_stays_text(watcher):
    name = 'заказы "x" \\ {y}'
    pool = watcher.watch(ThreadPoolExecutor(1), name)
    assert watcher.value("executor_workers_max", pool=name) == pool._max_workers


def test_a_library_that_lacks_a_private_name_is_refused_untouched(watcher):
    engine = create_engine("sqlite:///unopened.db")
    del engine.pool._max_overflow
    kind = type(engine.pool)
    with pytest.raises(poolwatch.UnsupportedPoolError, match=r"this version of .*QueuePool: it has no _max_overflow"):
        watcher.watch(engine)
    assert type(engine.pool) is kind


def test_a_library_that_lacks_a_name_which_its_integration_imports_is_refused_too():
    message = run_python("""
import sqlite3, poolwatch
from dbutils import pooled_db
del pooled_db.TooManyConnectionsError
try:
    poolwatch.watch(pooled_db.PooledDB(sqlite3), name="main")
except poolwatch.UnsupportedPoolError as error:
    print(error)
""")
    assert message.startswith("cannot watch this version of dbutils.pooled_db")
    assert "TooManyConnectionsError" in message


def test_a_restricted_registry_has_the_series_that_it_names(watcher):
    pool = watcher.watch(ThreadPoolExecutor(3))
    pool.submit(int).result()
    names = {f"poolwatch_executor_{name}" for name in ("workers_max", "tasks_submitted_total", "run_seconds_count")}
    families = watcher.registry.restricted_registry(names).collect()
    assert {one.name for family in families for one in family.samples} == names


def test_garbage_collection_is_timed(watcher):
    trackers_for(watcher.registry)
    before = watcher.value("process_gc_seconds_total", generation="2")
    gc.collect()
    assert watcher.value("process_gc_seconds_total", generation="2") > before


def test_a_pool_that_cannot_be_read_loses_only_what_it_alone_knows(watcher):
    idle = [3]
    meter = poolwatch.ConnectionPoolMeter("own", max_size=4, idle=lambda: idle[0], registry=watcher.registry)
    meter.acquire(list)
    watcher.expect("connection_pool", idle=3, in_use=1)
    idle.clear()
    watcher.expect("connection_pool", idle=None, in_use=1, max=4)
