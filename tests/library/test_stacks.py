import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from poolwatch.runtime.gil import has_gil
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
