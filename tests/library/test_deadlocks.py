import random
import threading
import time
from concurrent.futures import FIRST_COMPLETED, FIRST_EXCEPTION, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager

import pytest

import poolwatch
from tests.servers.processes import wait_until

WAITS = {
    "result": lambda pool: pool.submit(int).result(),
    "exception": lambda pool: pool.submit(int).exception(),
    "map": lambda pool: list(pool.map(int, "12")),
    "wait": lambda pool: wait([pool.submit(int), pool.submit(int)]),
    "first completed": lambda pool: wait([pool.submit(int), pool.submit(int)], return_when=FIRST_COMPLETED),
    "first exception": lambda pool: wait([pool.submit(int), pool.submit(int)], return_when=FIRST_EXCEPTION),
    "as_completed": lambda pool: list(as_completed([pool.submit(int), pool.submit(int)])),
}


def release(pool):
    """Break the deadlock with one more worker."""
    pool._max_workers += 1
    pool._idle_semaphore = threading.Semaphore(0)
    pool.submit(int)


@contextmanager
def parents(*assignments):
    """Start each (pool, parent), and let none go on until all hold a worker."""
    together = threading.Barrier(len(assignments))
    futures = [pool.submit(lambda parent=parent: (together.wait(), parent())) for pool, parent in assignments]
    try:
        yield futures
    finally:
        for pool in {pool for pool, _ in assignments}:
            release(pool)
        assert not wait(futures, 30).not_done


@pytest.mark.parametrize("way", WAITS)
def test_parents_that_wait_for_queued_children_are_deadlocked(watcher, way):
    pool = watcher.watch(ThreadPoolExecutor(2))
    with parents(*[(pool, lambda: WAITS[way](pool))] * 2):
        watcher.expect("executor", deadlocked=1, nested_waits_total=2, workers_with_queued_children=2)
        assert watcher.value("executor_nested_submits_total") == watcher.value("executor_queue_size")
    watcher.expect("executor", deadlocked=0, workers_with_queued_children=0)


def test_a_cycle_through_two_pools_deadlocks_both_and_one_that_waits_on_them(watcher):
    one, other, behind, idle = (watcher.watch(ThreadPoolExecutor(1), name) for name in ("a", "b", "behind", "idle"))
    result = WAITS["result"]
    with parents((one, lambda: result(other)), (other, lambda: result(one)), (behind, lambda: result(one))):
        for name, deadlocked in {"a": 1, "b": 1, "behind": 1, "idle": 0}.items():
            watcher.expect("executor", {"pool": name}, deadlocked=deadlocked, nested_submits_total=0)
    assert idle.submit(int).result() == 0


def test_a_wait_on_a_future_that_someone_else_submitted_is_proof_too(watcher, gate):
    pool, later = watcher.watch(ThreadPoolExecutor(1)), []
    with parents((pool, lambda: gate.wait() and later[0].result())):
        later.append(pool.submit(int))
        gate.set()
        watcher.expect("executor", deadlocked=1, nested_submits_total=0)


def test_workers_blocked_on_their_own_full_queue_are_deadlocked(watcher):
    pool = poolwatch.BoundedExecutor(1, name="main", max_queue=1, when_full="block", registry=watcher.registry)
    parent = pool.submit(lambda: [pool.submit(int), pool.submit(int)])
    watcher.expect("executor", deadlocked=1)
    pool.shutdown(wait=False)
    assert isinstance(parent.exception(), RuntimeError)


def wait_on_a_latch(pool):
    latch = threading.Event()
    pool.submit(latch.set)
    latch.wait()


@pytest.mark.parametrize(
    "unprovable",
    [
        wait_on_a_latch,
        lambda pool: pool.submit(int).result(timeout=60),
        lambda pool: wait([pool.submit(int)], timeout=60),
        lambda pool: wait([pool.submit(int), Future()], return_when=FIRST_COMPLETED),
    ],
    ids=["latch", "result with a timeout", "wait with a timeout", "any of a set with an unknown future"],
)
def test_a_wait_that_might_end_is_a_stall_with_queued_children_and_no_deadlock(watcher, unprovable):
    pool = watcher.watch(ThreadPoolExecutor(2))
    with parents(*[(pool, lambda: unprovable(pool))] * 2):
        wait_until(lambda: watcher.value("executor_stalled_seconds") > 0.3)
        watcher.expect("executor", deadlocked=0, workers_busy=2, workers_with_queued_children=2, nested_submits_total=2)


def test_one_worker_that_is_only_slow_acquits_the_pool_until_it_waits_too(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(2))
    with parents((pool, lambda: WAITS["result"](pool)), (pool, lambda: (gate.wait(), WAITS["result"](pool)))):
        wait_until(lambda: watcher.value("executor_stalled_seconds") > 0.3)
        watcher.expect("executor", deadlocked=0, nested_waits_total=1, workers_with_queued_children=1)
        gate.set()
        watcher.expect("executor", deadlocked=1)


def test_waiting_for_a_slow_task_in_another_pool_is_no_deadlock(watcher, gate):
    front, back = watcher.watch(ThreadPoolExecutor(1), "front"), watcher.watch(ThreadPoolExecutor(1), "back")
    front.submit(lambda: wait([back.submit(gate.wait), back.submit(int)]))
    wait_until(lambda: watcher.value("executor_stalled_seconds", pool="back") > 0.3)
    assert [one.value for one in watcher.scrape().series("executor_deadlocked")] == [0, 0]


def test_chaining_from_a_done_callback_is_not_nesting(watcher, gate):
    pool, chained = watcher.watch(ThreadPoolExecutor(1)), []
    pool.submit(gate.wait).add_done_callback(lambda _: chained.append(pool.submit(int)))
    gate.set()
    wait_until(lambda: chained)[0].result()
    assert watcher.value("executor_nested_submits_total") == 0


def test_no_false_deadlock_in_a_long_run_of_slow_and_nested_but_healthy_work(watcher, eager_switching):
    # Two parents never fill three workers, and the leaves wait for nothing.
    pool, middle, leaves = (watcher.watch(ThreadPoolExecutor(size), str(size)) for size in (3, 2, 1))
    ways = list(WAITS.values())

    def client(seed):
        chooser = random.Random(seed)

        def parent():
            chooser.choice(ways)(pool)
            middle.submit(chooser.choice(ways), leaves).result()
            middle.submit(lambda: leaves.submit(time.sleep, 0.0002).result()).result()

        for _ in range(600):
            pool.submit(parent).result()

    checks = 0
    with ThreadPoolExecutor(2) as clients:
        runs = [clients.submit(client, seed) for seed in range(2)]
        while not all(run.done() for run in runs):
            checks += 1
            assert not any(one.deadlocked for one in watcher.snapshot().executors)
    assert [run.result() for run in runs] == [None, None]
    assert checks > 50
    assert watcher.value("executor_nested_waits_total", pool="3") > 100
