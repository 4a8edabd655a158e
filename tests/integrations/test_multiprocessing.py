"""What multiprocessing's pools do beyond the shared contract."""

import multiprocessing.pool
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.library.executors import wait_for_file
from tests.library.watcher import Watcher


@pytest.fixture
def watcher():
    return Watcher()


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


@pytest.fixture(
    params=[multiprocessing.get_context("spawn").Pool, multiprocessing.pool.ThreadPool], ids=["processes", "threads"]
)
def pool(request):
    with request.param(2) as pool:
        yield pool


def test_each_chunk_of_every_kind_of_map_is_a_task(pool, watcher, gate):
    watcher.watch(pool)
    mapped = pool.map_async(wait_for_file, [gate] * 7, chunksize=2)
    lazy = [pool.imap(int, iter("12x")), pool.imap_unordered(int, "1234", chunksize=2)]
    watcher.expect("executor", tasks_submitted_total=9, workers_busy=2, queue_size=7)

    gate.touch()
    pool.close()
    pool.join()
    assert (mapped.get(), next(lazy[0]), sorted(lazy[1])) == (["done"] * 7, 1, [1, 2, 3, 4])
    assert watcher.outcomes() == {"ok": 8, "error": 1}
    with pytest.raises(ValueError, match="not running"):
        pool.apply(int)
    assert watcher.outcomes() == {"ok": 8, "error": 1}
    assert watcher.value("executor_tasks_rejected_total", reason="shutdown") == 1


def test_terminating_cancels_what_will_never_end(pool, watcher, gate):
    watcher.watch(pool).map_async(wait_for_file, [gate] * 5, chunksize=1)
    watcher.expect("executor", workers_busy=2, queue_size=3)
    pool.terminate()
    gate.touch()

    watcher.expect("executor", workers_busy=None, run_seconds_count=2)
    threads_finish = isinstance(pool, multiprocessing.pool.ThreadPool)
    assert watcher.outcomes() == ({"ok": 2, "cancelled": 3} if threads_finish else {"cancelled": 5})


def test_it_is_partly_seen_while_tasks_from_before_watch_last(pool, watcher, gate):
    earlier = pool.apply_async(wait_for_file, [gate])
    watcher.watch(pool)
    watcher.expect("executor", partly_seen=1, workers_busy=None)
    gate.touch()
    earlier.get()
    watcher.expect("executor", workers_busy=0)


def test_no_task_is_left_behind_when_many_threads_submit(pool, watcher):
    watcher.watch(pool)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(lambda _: (pool.apply(int), pool.map(int, "123", 1)), range(500)))
    finally:
        sys.setswitchinterval(interval)
    watcher.expect("executor", tasks_submitted_total=2000, run_seconds_count=2000, workers_busy=0, queue_size=0)


def test_a_task_that_is_lost_with_its_worker_runs_for_ever_as_its_caller_finds(watcher):
    with watcher.watch(multiprocessing.get_context("spawn").Pool(1)) as pool:
        lost = pool.apply_async(os._exit, [1])
        assert pool.apply(pow, (2, 5)) == 32
        watcher.expect("executor", workers_busy=1, queue_size=0, run_seconds_count=1)
        assert not lost.ready()


def test_a_thread_pool_knows_which_workers_wait_for_their_own_subtasks(watcher, gate):
    def parent():
        pool.apply_async(int)
        wait_for_file(gate)

    with watcher.watch(multiprocessing.pool.ThreadPool(1)) as pool:
        pool.apply_async(parent)
        watcher.expect("executor", nested_submits_total=1, workers_with_queued_children=1)
