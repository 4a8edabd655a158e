"""What is particular to one library."""

import asyncio
import gc
import multiprocessing
import os
import sqlite3
import time
import weakref
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio.to_thread
import asyncpg
import httpx
import psycopg_pool
import pytest
import uvloop
from dbutils.pooled_db import PooledDB
from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import poolwatch
from tests.library.connection_pools import web_server
from tests.library.executors import loop_in_thread, wait_for_file
from tests.servers.processes import wait_until

SPAWN = multiprocessing.get_context("spawn")
LOOPS = pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])


def test_a_process_pool_counts_true_starts_and_not_futures_that_claim_to_run(watcher, tmp_path):
    with watcher.watch(ProcessPoolExecutor(1, SPAWN)) as pool:
        futures = [pool.submit(wait_for_file, tmp_path / "gate") for _ in range(5)]
        wait_until(lambda: sum(future.running() for future in futures) > 1)
        watcher.expect("executor", workers=1, workers_busy=1, queue_size=4)
        (tmp_path / "gate").touch()


def test_a_process_pool_that_is_already_running_is_adopted(watcher, tmp_path):
    with ProcessPoolExecutor(1, SPAWN) as pool:
        futures = [pool.submit(wait_for_file, tmp_path / "gate") for _ in range(5)]
        wait_until(futures[0].running)
        watcher.watch(pool)
        watcher.expect("executor", workers_busy=1, queue_size=4)
        (tmp_path / "gate").touch()
    assert watcher.outcomes() == {"ok": 5}


def test_a_process_pool_books_what_cannot_be_pickled_and_a_killed_child(watcher):
    with watcher.watch(ProcessPoolExecutor(1, SPAWN)) as pool:
        assert pool.submit(dict, path=1, slot=2, function=3).result() == {"path": 1, "slot": 2, "function": 3}
        assert "pickle" in repr(pool.submit(lambda: None).exception()).lower()
        assert isinstance(pool.submit(os._exit, 1).exception(), BrokenExecutor)
        with pytest.raises(BrokenExecutor):
            pool.submit(int)
    assert watcher.outcomes() == {"ok": 1, "error": 2}
    assert watcher.value("executor_tasks_rejected_total", reason="shutdown") == 1


@LOOPS
def test_a_blocked_loop_shows_while_it_is_blocked_and_as_lag_after(watcher, gate, new_loop):
    async def block():
        watcher.watch(asyncio.get_running_loop())
        await asyncio.sleep(0.01)
        gate.wait()

    with loop_in_thread(new_loop) as run:
        run(block())
        wait_until(lambda: (watcher.value("event_loop_blocked_seconds", loop="main") or 0) > 0.5)
        gate.set()
        wait_until(lambda: watcher.value("event_loop_lag_seconds_sum") > 0.5)
        watcher.expect("event_loop", blocked_seconds=0)
    assert watcher.value("event_loop_blocked_seconds") is None


@LOOPS
def test_time_between_runs_of_a_loop_is_not_lag_and_its_executor_stays(watcher, new_loop):
    loop = new_loop()
    loop.set_default_executor(ThreadPoolExecutor(1, "chosen"))
    watcher.watch(loop)
    loop.run_until_complete(asyncio.sleep(0))
    overdue = time.monotonic() + 0.5
    wait_until(lambda: watcher.value("event_loop_blocked_seconds") != 0 or time.monotonic() > overdue)
    assert watcher.value("event_loop_blocked_seconds") == 0
    loop.run_until_complete(loop.run_in_executor(None, int))
    assert watcher.value("event_loop_lag_seconds_sum") < 0.25
    watcher.expect("executor", workers_max=1, tasks_submitted_total=1)
    loop.close()


def test_fastapi_answering_404_or_ending_a_stream_is_not_a_failed_task(watcher):
    @asynccontextmanager
    async def lifespan(_):
        watcher.watch(anyio.to_thread.current_default_thread_limiter())
        yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/{status}")
    def answer(status: int):
        if status == 200:
            return StreamingResponse(iter([b"body"]))
        raise HTTPException(status)

    with TestClient(app) as client:
        assert [client.get(f"/{status}").status_code for status in (200, 404, 503)] == [200, 404, 503]
        watcher.expect("executor", workers_max=40)
    assert watcher.outcomes() == {"ok": 4, "error": 1}


def test_dbutils_shared_connections_are_held_until_their_last_user_leaves(watcher):
    pool = watcher.watch(PooledDB(sqlite3, maxshared=1, maxconnections=3, database=":memory:"))
    first, second = pool.connection(), pool.connection()
    first.close()
    watcher.expect("connection_pool", in_use=1, hold_seconds_count=0, acquire_seconds_count=2)
    del second
    watcher.expect("connection_pool", in_use=0, hold_seconds_count=1, oldest_checkout_seconds=0)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_leaked_psycopg_connection_is_still_collected_and_its_slot_stays_taken(watcher, postgresql):
    with watcher.watch(psycopg_pool.ConnectionPool(postgresql.app_url, min_size=2, open=False)) as pool:
        pool.wait()
        leaked = weakref.ref(pool.getconn())
        gc.collect()
        assert leaked() is None
        watcher.expect("connection_pool", in_use=1, idle=1, connections_closed_total=1)


def test_an_asyncpg_connection_that_dies_leaves_the_books_and_the_pool_is_freed(watcher, postgresql):
    async def use():
        async with watcher.watch(asyncpg.create_pool(postgresql.app_url, min_size=0, max_size=1)) as pool:
            watcher.watch(pool)
            (await pool.acquire()).terminate()
            assert await pool.fetchval("SELECT 7") == 7
            watcher.expect("connection_pool", in_use=0, hold_seconds_count=2, connections_opened_total=2)
            return weakref.ref(pool._queue)

    queue = asyncio.run(use())
    gc.collect()
    assert queue() is None


def test_httpx_still_calls_the_users_trace_and_refuses_a_client_with_no_pool(watcher):
    def events(client):
        seen = []
        with client:
            response = client.get(f"{url}small", extensions={"trace": lambda event, _: seen.append(event)})
            assert set(response.request.extensions) == {"trace", "timeout"}
        return seen

    with web_server() as url:
        assert events(watcher.watch(httpx.Client(trust_env=False))) == events(httpx.Client(trust_env=False)) != []
    with pytest.raises(poolwatch.UnsupportedPoolError, match="it uses MockTransport"):
        watcher.watch(httpx.Client(transport=httpx.MockTransport(print)))
