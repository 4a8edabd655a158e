"""`run` finds every kind of pool, in the program and in its children, and names each."""

import os
import subprocess
import sys

import pytest

from poolwatch.tracking.default_names import chosen, database_in
from tests.run.services import script
from tests.servers.http import get, scrape
from tests.servers.processes import free_port, wait_until
from tests.servers.programs import require

EVERY_KIND = """
    import asyncio, sqlite3, time
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    import aiohttp, aiomysql, anyio, asyncpg, httpx, psycopg_pool, sqlalchemy, uvloop
    from dbutils.pooled_db import PooledDB
    from sqlalchemy.ext.asyncio import create_async_engine
    kept = [
        ThreadPoolExecutor(),
        ProcessPoolExecutor(),
        httpx.Client(),
        psycopg_pool.ConnectionPool("user=a password=hunter2", open=False),
        sqlalchemy.QueuePool(sqlite3.connect),
        httpx.Client(transport=httpx.MockTransport(print)),
        ThreadPoolExecutor(thread_name_prefix=f"mail-{time.time_ns()}"),
        sqlalchemy.create_engine("mysql+pymysql://user:hunter2@127.0.0.1/shop"),
        sqlalchemy.create_engine("mysql+pymysql:///shop", pool_logging_name="replica", pool_size=2, echo=False),
        create_async_engine("sqlite+aiosqlite:///var/cache.db"),
        PooledDB(sqlite3, database="billing"),
        psycopg_pool.ConnectionPool("postgresql://user:hunter2@127.0.0.1/ledger", open=False),
        psycopg_pool.AsyncConnectionPool(name="reports", open=False),
    ]
    async def main():
        session = aiohttp.ClientSession()
        await anyio.to_thread.run_sync(int, limiter=anyio.CapacityLimiter(3))
        await anyio.to_thread.run_sync(int)
        await asyncio.to_thread(int)
        mysql = await aiomysql.create_pool(0, db="stock", password="hunter2")
        postgresql = await asyncpg.create_pool("postgresql://user:hunter2@127.0.0.1/search", min_size=0)
        await asyncio.sleep(600)
    RUNNER.run(main())
"""
ONE_TASK = """
    import os, time
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(3, "jobs")
    time.sleep(0.1)
    os.wait() if os.fork() else os._exit(0)
    pool.submit(int).result()
    time.sleep(600)
"""


def names(seen, metric):
    return {one.labels.get("pool") or one.labels["loop"] for one in seen.series(metric)}


@pytest.mark.parametrize("runner", ["asyncio", "uvloop"])
def test_every_kind_of_pool_is_named_for_what_it_was_given_or_where_it_was_made(runner, tmp_path):
    with script(tmp_path, EVERY_KIND.replace("RUNNER", runner)) as program:
        seen = program.scrape_until(lambda seen: seen.series("connection_pool_max", pool="search"))
        status = get(f"{program.endpoint}/api/status")

    executors = {"program:7", "program:8", "mail-*", "program:23", "anyio", "asyncio"}
    assert names(seen, "executor_tasks_submitted_total") == executors
    assert names(seen, "connection_pool_acquire_seconds_count") == {
        *("program:9", "program:10", "program:11", "program:22"),
        *("shop", "replica", "cache.db", "billing", "ledger", "reports", "stock", "search"),
    }
    assert names(seen, "event_loop_lag_seconds_count") == {"main"}
    for pool in ("anyio", "asyncio", "program:23"):
        assert seen.value("executor_tasks_finished_total", pool=pool, outcome="ok") == 1
    assert "hunter2" not in seen.text + status
    assert program.log == ""


def test_a_clients_pools_are_named_for_the_line_that_made_the_client(tmp_path):
    source = """
        import multiprocessing.pool, time, boto3, httpx2, psycopg2.pool, redis, requests
        kept = [
            multiprocessing.Pool(1),
            multiprocessing.pool.ThreadPool(1),
            requests.Session(),
            boto3.Session("made", "hunter2", region_name="none").client("s3", endpoint_url="http://127.0.0.1:1"),
            httpx2.AsyncClient(),
            redis.from_url("redis://:hunter2@127.0.0.1:1"),
            redis.asyncio.Redis(),
        ]
        import django.conf, django.core.cache
        django.conf.settings.configure(CACHES={"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache",
                                                           "LOCATION": "redis://127.0.0.1:1"}})
        django.core.cache.cache._cache.get_client()
        last = psycopg2.pool.SimpleConnectionPool(0, 1, "dbname=ledger password=hunter2")
        time.sleep(600)
    """
    with script(tmp_path, source, AWS_EC2_METADATA_DISABLED="true") as program:
        seen = program.scrape_until(lambda seen: seen.series("connection_pool_max", pool="ledger"))

    assert names(seen, "executor_workers_max") == {"program:3", "program:4", "asgiref-shared"}
    by_line = {f"program:{line}" for line in range(5, 10)}
    assert names(seen, "connection_pool_acquire_seconds_count") == {*by_line, "django-cache", "ledger"}
    assert "hunter2" not in seen.text
    assert program.log == ""


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("shard-2", "shard-2"),
        ("ThreadPoolExecutor-3", None),
        ("pool-1", None),
        pytest.param(f"worker-{os.getpid() if os.getpid() > 99 else 12345}", "worker-*", id="this pid"),
        ("job-0b9e7c1a-77aa-4c3e-9d0e-5f6a7b8c9d0e", "job-*"),
        ("client 0x7f3a9c001230", "client *"),
        ("mysql://user:hunter2@db/shop", None),
        ("password=hunter2", None),
        (" ", None),
    ],
)
def test_a_given_name_loses_what_changes_on_restart_and_is_refused_if_it_may_hold_a_credential(given, name):
    assert chosen(given) == name


@pytest.mark.parametrize(
    ("dsn", "name"),
    [
        ("postgresql://user:secret@db:5432/shop?sslmode=require", "shop"),
        ("postgresql:///shop", "shop"),
        ("postgresql://user:sec/ret@db", None),
        ("postgresql://user:sec/ret?x@db", None),
        ("host=db dbname=shop password=secret", "shop"),
        ("password='a dbname=secret b'", None),
        ("password= dbname=secret", None),
    ],
)
def test_no_part_of_a_password_is_taken_for_a_databases_name(dsn, name):
    assert database_in(dsn) == name


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_process_pools_children_add_their_work_but_not_their_unused_copies(method, tmp_path):
    source = f"""
        import multiprocessing, time
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        unused = ThreadPoolExecutor(3, "unused")
        def task():
            with ThreadPoolExecutor(1, "inner") as inner:
                inner.submit(int).result()
        if __name__ == "__main__":
            unused.submit(int).result()
            with ProcessPoolExecutor(1, multiprocessing.get_context("{method}")) as brief:
                brief.submit(task).result()
            lasting = ProcessPoolExecutor(1, multiprocessing.get_context("{method}"))
            lasting.submit(task).result()
            time.sleep(600)
    """
    with script(tmp_path, source) as program:
        seen = program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total", pool="inner") == 2)

    assert seen.value("executor_tasks_submitted_total", pool="unused") == 1
    assert seen.value("executor_workers_max", pool="unused") == 3


@pytest.mark.parametrize("leave", ["sys.exit()", "os._exit(0)", "os.execvp('true', ['true'])", "1 / 0"])
def test_a_short_lived_childs_last_figures_are_kept_however_it_leaves(leave, tmp_path):
    source = f"""
        import subprocess, sys, time
        child = "import os, sys, poolwatch\\nwith poolwatch.operation('child'): pass\\n" + {leave!r}
        subprocess.run([sys.executable, "-c", child])
        time.sleep(600)
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: seen.value("operation_duration_seconds_count", operation="child") == 1)


def test_every_registry_is_published_once_and_our_own_endpoint_is_not(tmp_path):
    port = free_port()
    source = f"""
        import time, poolwatch
        from concurrent.futures import ThreadPoolExecutor
        from prometheus_client import CollectorRegistry
        first, second = CollectorRegistry(), CollectorRegistry()
        pool, other = ThreadPoolExecutor(3, "found"), ThreadPoolExecutor(1, "other")
        for registry in (first, second):
            poolwatch.watch(pool, name="chosen", registry=registry).submit(int).result()
            with poolwatch.operation("export", registry=registry): pass
        poolwatch.serve("127.0.0.1:{port}", registry=first)
        while not __import__("os").path.exists("scraped"): time.sleep(0.02)
        other.submit(time.sleep, 600)
        time.sleep(600)
    """
    with script(tmp_path, source) as program:
        own = wait_until(lambda: scrape(f"http://127.0.0.1:{port}/metrics"), ignoring=(OSError,), timeout=60)
        program.release("scraped")
        seen = program.scrape_until(lambda seen: seen.value("executor_workers_busy", pool="other") == 1)
        threads = get(f"{program.endpoint}/debug/threads")

    assert names(own, "executor_workers_max") == {"chosen"}
    assert {one.labels["pool"]: one.value for one in seen.series("executor_workers_max")} == {"chosen": 3, "other": 1}
    assert seen.value("executor_tasks_submitted_total", pool="chosen") == 2
    assert [(one.labels["operation"], one.value) for one in seen.series("operation_duration_seconds_count")] == [
        ("export", 2)
    ]
    assert not seen.series("event_loop_lag_seconds_count")
    assert "program.py" in threads
    assert "publisher.py" not in threads
    assert "web/server.py" not in threads


def test_the_database_and_the_pool_that_uses_it_are_on_one_endpoint(mysql, tmp_path):
    url = mysql.app_url.replace("mysql://", "mysql+pymysql://")
    source = f"""
        import time, sqlalchemy
        engine = sqlalchemy.create_engine({url!r}, logging_name="main")
        held = engine.connect()
        time.sleep(600)
    """
    with script(tmp_path, source, f"--db=shop={mysql.monitor_url}") as program:
        seen = program.scrape_until(lambda seen: seen.value("connection_pool_oldest_checkout_seconds") > 1.6)

    assert seen.value("connection_pool_in_use", pool="main") == 1
    assert seen.value("db_up", target="shop") == 1


def assert_is_watched(python, folder):
    with script(folder, ONE_TASK, python=python) as program:
        seen = program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total", pool="jobs") == 1)
    assert seen.value("process_resident_memory_bytes") > 1e6
    assert seen.value("process_threads") == 2
    assert program.log == ""


def test_the_program_may_be_in_an_environment_with_nothing_installed(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty"], check=True)
    assert_is_watched(tmp_path / "empty/bin/python", tmp_path)


@pytest.mark.parametrize("version", ["python-newest", pytest.param("python-free-threaded", marks=pytest.mark.slow)])
def test_the_program_may_be_on_another_version_of_python(version, tmp_path):
    assert_is_watched(require(version).program("python"), tmp_path)
