"""Hooks entered from the garbage collector, a signal handler or a forked child. A hang fails by timeout."""

import subprocess
import sys

import pytest

SET_UP = """
import faulthandler, gc, os, signal, sqlite3, threading
from concurrent.futures import ThreadPoolExecutor
from dbutils.pooled_db import PooledDB
import poolwatch
from poolwatch import operation
from poolwatch.api.registries import trackers_for

faulthandler.dump_traceback_later(100, exit=True)
snapshot = trackers_for().snapshot
snapshot()
connections = poolwatch.watch(PooledDB(sqlite3, database=":memory:", check_same_thread=False), name="db")
meter = poolwatch.ExecutorMeter("own", max_workers=2)
runs = []

def use_every_hook(*_):
    with operation("job", key="same"):
        meter.task(int)()
    runs.append(None)

def check_books():
    books = snapshot()
    assert books.operations[0].finished["ok"] == books.executors[0].finished["ok"] == len(runs), books
"""

FROM_THE_COLLECTOR = """
class Litter:
    def __init__(self):
        self.cycle, self.connection = self, connections.connection()
    __del__ = use_every_hook

gc.set_threshold(5, 1, 1)
gc.freeze()
for number in range(1500):
    Litter()
    use_every_hook()
    if number % 20 == 0:
        snapshot()
gc.collect()
check_books()
assert len(runs) == 3000 and snapshot().connection_pools[0].hold.count == 1500
"""

FROM_A_SIGNAL = """
interruptions = []

def interrupt(*_):
    use_every_hook()
    snapshot()
    interruptions.append(None)
    if len(interruptions) < 300:
        signal.setitimer(signal.ITIMER_REAL, 0.0003)

signal.signal(signal.SIGALRM, interrupt)
interrupt()
while len(interruptions) < 300:
    use_every_hook()
    if len(runs) % 50 == 0:
        snapshot()
check_books()
"""

AFTER_A_FORK = """
import time
def churn(work):
    while True:
        work()
        time.sleep(0)
for work in (use_every_hook, snapshot):
    threading.Thread(target=churn, args=(work,), daemon=True).start()
for _ in range(25):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        runs.clear()
        with poolwatch.watch(ThreadPoolExecutor(1), name="child") as pool:
            pool.submit(use_every_hook).result()
        check_books()  # The parent's counts are not the child's.
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""


@pytest.mark.parametrize("scene", [FROM_THE_COLLECTOR, FROM_A_SIGNAL, AFTER_A_FORK], ids=["gc", "signal", "fork"])
def test_hooks_neither_hang_nor_miscount(scene):
    result = subprocess.run([sys.executable, "-c", SET_UP + scene], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
