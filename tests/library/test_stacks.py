import asyncio
import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from poolwatch.runtime.gil import has_gil
from poolwatch.tracking import frames
from poolwatch.tracking.stacks import read_stacks
from tests.servers.processes import wait_until


def wait_for_supplier(gate, card_number):
    gate.wait()


def test_stacks_name_each_workers_pool_and_line_but_no_value(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(2), "payments")
    for _ in range(2):
        pool.submit(wait_for_supplier, gate, "4111-1111")
    place = f"{__file__}:{wait_for_supplier.__code__.co_firstlineno + 1} in wait_for_supplier"
    wait_until(lambda: [stack.pool for stack in read_stacks() if place in stack.frames] == ["payments"] * 2)
    assert "4111" not in repr(read_stacks())


def test_reading_stacks_survives_threads_that_call_and_return_without_pause(eager_switching):
    stop = threading.Event()

    def descend(depth):
        return depth and descend(depth - 1)

    def churn():
        while not stop.is_set():
            descend(30)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            pool.submit(churn)
        try:
            seen = sum("in descend" in str(read_stacks()) for _ in range(1000))
        finally:
            stop.set()
    assert seen > 0


def test_reading_stacks_keeps_no_variable_alive(gate):
    def hold(value):
        gate.wait()

    gc.disable()
    try:
        with ThreadPoolExecutor(1) as pool:
            held = weakref.ref(value := threading.Event())
            pool.submit(hold, value)
            del value
            wait_until(lambda: "in hold" in str(read_stacks()))
            gate.set()
        assert held() is None or not has_gil()
    finally:
        gc.enable()


BUSY_WITH_GARBAGE = """
import _thread, gc, time
from poolwatch.runtime import live_frames

class Garbage:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        if gate.locked():
            gate.release()
            time.sleep(0.05)  # The other thread returns from its frames, and ends.

def recurse(depth):
    return recurse(depth - 1) if depth else (ready.release(), gate.acquire())

for allocations in range(1, 12):
    gate, ready = _thread.allocate_lock(), _thread.allocate_lock()
    gate.acquire(), ready.acquire()
    thread = _thread.start_new_thread(recurse, (600,))
    ready.acquire()
    gc.collect()
    Garbage()
    gc.set_threshold(allocations)
    live_frames.callers(live_frames.tops().get(thread))
    gc.set_threshold(700)
    gc.collect()
print(gc.isenabled())
"""


def test_a_collection_that_lets_other_threads_run_cannot_crash_or_hang_a_sample():
    done = subprocess.run([sys.executable, "-c", BUSY_WITH_GARBAGE], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def test_a_coroutine_that_runs_is_not_asked_what_it_awaits():
    async def inner():
        with pytest.raises(RuntimeError, match="begun to run"):
            frames.of_coroutine(asyncio.current_task().get_coro())

    asyncio.run(inner())
