"""What real threads, coroutines and pools say that they wait for."""

import asyncio
import gc
import http.client
import os
import queue
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import httpx
import pymysql
import pytest
import uvloop
from sqlalchemy import create_engine

import poolwatch
from poolwatch.runtime.gil import has_gil
from poolwatch.tracking import stacks
from poolwatch.tracking.stacks import read_stacks
from tests.library.executors import loop_in_thread
from tests.servers.mysql import APP_PASSWORD
from tests.servers.processes import wait_until

needs_the_gil = pytest.mark.skipif(not has_gil(), reason="without it, only threads' stacks are read")


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def stack_of(operation, kind):
    def found():
        # A thread that has yet to enter its system call shows no peer.
        waiting = (one for one in read_stacks() if one.wait.kind == kind and (kind != "socket" or one.wait.peer))
        return next(one for one in waiting if one.operation == operation)

    return wait_until(found, ignoring=StopIteration)


def line_of(function):
    return f"{__file__}:{function.__code__.co_firstlineno}"


@pytest.fixture
def in_thread(watcher, request):
    def start(function):
        run = poolwatch.operation(request.node.name, registry=watcher.registry)(function)
        ThreadPoolExecutor(1).submit(run)
        return lambda kind: stack_of(request.node.name, kind)

    return start


@pytest.mark.parametrize("timeout", [None, 60])
def test_a_thread_names_its_peer_and_its_socket_keeps_its_mode(in_thread, silent, timeout):
    client = http.client.HTTPConnection("localhost", silent, timeout=timeout)
    client.request("GET", "/")
    call = lambda: client.getresponse()  # noqa: E731
    socket.setdefaulttimeout(5)
    try:
        stack = in_thread(call)("socket")
    finally:
        socket.setdefaulttimeout(None)
    assert (stack.site, stack.wait.peer) == (line_of(call), f"127.0.0.1:{silent}")
    assert stack.wait.local_port == client.sock.getsockname()[1]
    assert stack.wait.name == ("localhost" if has_gil() else "")
    assert os.get_blocking(client.sock.fileno()) == (timeout is None)


def test_a_query_has_the_port_that_the_server_lists(in_thread, mysql):
    connection = pymysql.connect(host="127.0.0.1", port=mysql.port, user="app", password=APP_PASSWORD)
    stack = in_thread(lambda: connection.query("SELECT SLEEP(60)"))("socket")
    ((host,),) = mysql.execute(f"SELECT HOST FROM information_schema.PROCESSLIST WHERE ID = {connection.thread_id()}")
    mysql.execute(f"KILL {connection.thread_id()}")
    assert host.endswith(f":{stack.wait.local_port}")


def test_a_wait_for_a_locked_sqlite_file_is_no_sleep_of_the_programs(in_thread, tmp_path):
    holder = sqlite3.connect(tmp_path / "db", isolation_level=None)
    holder.execute("BEGIN EXCLUSIVE")
    write = lambda: sqlite3.connect(tmp_path / "db", timeout=60).execute("CREATE TABLE t (a)")  # noqa: E731
    try:
        assert in_thread(write)("busy").site == line_of(write)
    finally:
        holder.close()


def test_a_slow_import_is_not_called_computation(in_thread, gate, tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import builtins\nwhile not builtins.gate.is_set():\n    sum(range(999))")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("builtins.gate", gate, raising=False)
    assert in_thread(lambda: __import__("slow_module"))("import").site.startswith((str(tmp_path), __file__))


def test_generated_code_is_not_the_applications_line(in_thread, gate):
    scope = {"gate": gate}
    exec(compile("def wrapper():\n    gate.wait()", "<sqlalchemy generated wrapper>", "exec"), scope)
    call = lambda: scope["wrapper"]()  # noqa: E731
    assert in_thread(call)("event").site == line_of(call)


def test_locks_events_queues_children_and_sleeps_are_told_apart(watcher, gate):
    lock, jobs = threading.Lock(), queue.Queue()
    child = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)

    def compute():
        while not gate.is_set():
            sum(range(1000))

    def sleep():
        while not gate.is_set():
            time.sleep(0.2)

    ways = {"lock": lambda: lock.acquire(), "event": lambda: gate.wait(), "idle": lambda: jobs.get()}
    ways |= {"child": lambda: child.wait(), "sleep": sleep, "computation": compute}
    with ThreadPoolExecutor(len(ways)) as pool, lock:
        try:
            for kind, function in ways.items():
                pool.submit(poolwatch.operation(kind, registry=watcher.registry)(function))
            assert all(stack_of(kind, kind).site.startswith(__file__) for kind in ways)
        finally:
            gate.set()
            jobs.put(None)
            child.communicate(b"\n")


async def with_streams(port):
    reader, _writer = await asyncio.open_connection("127.0.0.1", port)
    await reader.read()


async def with_httpx(port):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        await client.get(f"http://127.0.0.1:{port}")


async def with_aiohttp(port):
    async with aiohttp.ClientSession() as session:
        await session.get(f"http://127.0.0.1:{port}")


async def in_a_child_task(port):
    await asyncio.gather(with_httpx(port), asyncio.sleep(0))


@needs_the_gil
@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("call", [with_streams, with_httpx, with_aiohttp, in_a_child_task])
def test_a_coroutine_names_its_peer_and_line(watcher, silent, new_loop, call):
    with loop_in_thread(new_loop) as run:
        future = run(poolwatch.operation("call", registry=watcher.registry)(call)(silent))
        stack = stack_of("call", "socket")
        future.cancel()
        wait_until(lambda: watcher.value("operation_in_progress") == 0)
    first = (with_httpx if call is in_a_child_task else call).__code__.co_firstlineno
    assert stack.site in (f"{__file__}:{first + 1}", f"{__file__}:{first + 2}")
    assert stack.wait.peer == f"127.0.0.1:{silent}"


def test_a_connection_whose_task_has_ended_is_known_to_be_leaked_and_stays_collectable(watcher, tmp_path, gate):
    engine = watcher.watch(create_engine(f"sqlite:///{tmp_path}/shop.db"))
    pool = watcher.watch(ThreadPoolExecutor(2))
    pool.submit(lambda: (engine.connect(), gate.wait()))
    leak = pool.submit(engine.connect)
    checkouts = wait_until(lambda: len(found := watcher.snapshot().connection_pools[0].checkouts) == 2 and found)
    assert sorted(one.holder_has_ended for one in checkouts) == [False, True]

    connection = weakref.ref(leak.result())
    del leak
    gc.collect()
    assert connection() is None


@needs_the_gil
def test_a_crowd_is_sampled_and_still_counted_in_full(watcher, gate, monkeypatch):
    monkeypatch.setattr(stacks, "MAX_READ", 10)
    pool = watcher.watch(ThreadPoolExecutor(47), "crowd")
    for _ in range(47):
        pool.submit(gate.wait)
    watcher.expect("executor", workers_busy=47)
    read = [one.stands_for for one in read_stacks() if one.pool == "crowd"]
    assert (sum(read), len(read) <= 10) == (47, True)
