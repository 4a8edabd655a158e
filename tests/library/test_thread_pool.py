import contextvars
import gc
import queue
import random
import threading
import time
import traceback
import weakref
from collections import Counter
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, wait
from contextlib import suppress

import pytest

import poolwatch
from poolwatch.runtime.gil import has_gil
from poolwatch.tracking.in_flight import InFlight
from tests.library.executors import raise_error
from tests.servers.processes import wait_until


def test_a_running_pool_brings_its_busy_workers_and_backlog_in_order(watcher, gate):
    pool, order = ThreadPoolExecutor(1), []
    first = pool.submit(gate.wait)
    wait_until(first.running)
    futures = [pool.submit(order.append, number) for number in range(5)]
    futures[3].cancel()
    futures[4].add_done_callback(lambda _: order.append("callback"))

    assert watcher.watch(pool) is pool
    futures.append(pool.submit(order.append, 5))
    futures[1].cancel()
    seen_running = int(has_gil())
    watcher.expect("executor", workers=1, workers_busy=seen_running, queue_size=4)
    assert watcher.value("executor_stalled_seconds") > 0

    gate.set()
    pool.shutdown()
    assert order == [0, 2, 4, "callback", 5]
    assert watcher.outcomes() == {"ok": 4 + seen_running, "cancelled": 2}


def test_attaching_to_a_pool_in_full_flight_leaves_nothing_on_record(watcher):
    for _ in range(30):
        with ThreadPoolExecutor(4) as pool:
            for _ in range(300):
                pool.submit(time.sleep, 0)
            watcher.watch(pool)
    (pool,) = watcher.snapshot().executors
    assert pool.members == 0
    assert pool.submitted == sum(pool.finished.values()) > 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bounded", [False, True])
def test_counts_are_exact_under_a_random_mix_from_many_threads(watcher, seed, bounded, eager_switching):
    if bounded:
        pool = poolwatch.BoundedExecutor(3, name="main", max_queue=8, when_full="block", registry=watcher.registry)
    else:
        pool = watcher.watch(ThreadPoolExecutor(3))
    futures, refusals, submit = [], [], pool.submit

    def recording_submit(*call):
        try:
            future = submit(*call)
        except RuntimeError:
            refusals.append(call)
            raise
        futures.append(future)
        return future

    pool.submit = recording_submit
    actions = (
        lambda: pool.submit(int),
        lambda: pool.submit(raise_error, ValueError()),
        lambda: pool.submit(raise_error, TimeoutError()),
        lambda: pool.submit(time.sleep, 0.0005).cancel(),
        lambda: futures[-1].cancel(),
        lambda: list(pool.map(time.sleep, [0.0005] * 4, timeout=0.0005)),
        watcher.snapshot,
    )

    def client(number):
        chooser = random.Random(f"{seed}-{number}")
        for step in range(200):
            if (number, step) == (0, 150):
                pool.shutdown(wait=False, cancel_futures=bool(seed % 2))
            with suppress(Exception):
                chooser.choice(actions)()

    with ThreadPoolExecutor(6) as clients:
        list(clients.map(client, range(6)))
    pool.shutdown()

    names = {type(None): "ok", ValueError: "error", TimeoutError: "timeout"}
    expected = Counter("cancelled" if one.cancelled() else names[type(one.exception())] for one in futures)
    assert len(expected) == 4
    assert watcher.outcomes() == expected
    assert watcher.value("executor_tasks_submitted_total") == len(futures)
    assert watcher.value("executor_tasks_rejected_total", reason="shutdown") == len(refusals) > 0
    assert watcher.value("executor_run_seconds_count") == len(futures) - expected["cancelled"]
    assert watcher.value("executor_queue_size") is None, "a closed pool with nothing left has no gauges"


def test_the_oldest_queued_task_can_be_read_while_others_come_and_go(eager_switching):
    queue = InFlight(long=True)

    def churn():
        for _ in range(100_000):
            queue.since[key := object()] = 7.0
            queue.end(key, 8.0)

    seen = set()
    with ThreadPoolExecutor(3) as threads:
        runs = [threads.submit(churn) for _ in range(3)]
        while not all(run.done() for run in runs):
            seen.update(queue.oldest() for _ in range(1000))
    assert {7.0} <= seen <= {7.0, None}
    assert queue.timings.read()[0].count == 300_000


def test_a_poll_that_finds_nothing_is_no_failure(watcher):
    with watcher.watch(ThreadPoolExecutor(1)) as pool:
        pool.submit(queue.Queue().get, timeout=0)
        pool.submit(next, iter(()))
        pool.submit({}.pop, "absent")
    assert watcher.outcomes() == {"ok": 2, "error": 1}


def test_a_failed_initializer_fails_queued_tasks_and_refuses_later_ones(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1, initializer=lambda: gate.wait() and 1 / 0))
    futures = [pool.submit(int) for _ in range(3)]
    gate.set()
    wait(futures)
    with pytest.raises(BrokenExecutor):
        pool.submit(int)
    assert watcher.outcomes() == {"error": 3}
    assert watcher.value("executor_tasks_rejected_total", reason="shutdown") == 1


def test_one_long_job_is_no_stall_and_a_stall_begins_when_work_queues(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1))
    pool.submit(gate.wait)
    wait_until(lambda: watcher.value("executor_oldest_running_seconds") > 0.3)
    assert watcher.value("executor_stalled_seconds") == 0
    queued_at = time.monotonic()
    pool.submit(int)
    assert 0 < watcher.value("executor_stalled_seconds") <= time.monotonic() - queued_at


def test_a_stall_outlasts_callers_who_give_up_and_retry(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1))
    pool.submit(gate.wait)
    impatient = pool.submit(int)
    wait_until(lambda: watcher.value("executor_stalled_seconds") > 0.3)
    pool.submit(int)
    impatient.cancel()
    ages = watcher.values("executor", "stalled_seconds", "oldest_queued_seconds")
    assert ages["stalled_seconds"] > ages["oldest_queued_seconds"] + 0.3


def test_a_stall_outlasts_a_lone_caller_who_leaves_the_queue_empty_between_tries(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1))
    pool.submit(gate.wait)
    watcher.expect("executor", workers_busy=1)
    seen = []
    while len(seen) < 10:
        pool.submit(int).cancel()
        seen.append(watcher.value("executor_stalled_seconds"))
    assert seen == sorted(set(seen))
    gate.set()
    watcher.expect("executor", stalled_seconds=0)


def test_tracebacks_context_and_keywords_are_as_in_a_bare_pool(watcher):
    variable = contextvars.ContextVar("variable", default="unset")
    variable.set("the caller's")

    def behaviour(pool):
        with pool:
            error = pool.submit(raise_error, ValueError()).exception()
            return (
                [frame.name for frame in traceback.extract_tb(error.__traceback__)],
                pool.submit(variable.get).result(),
                pool.submit(dict, fn=1, self=2).result(),
                repr(type(pool)),
            )

    assert behaviour(watcher.watch(ThreadPoolExecutor(1))) == behaviour(ThreadPoolExecutor(1))


def test_a_dropped_pool_and_its_results_are_freed_without_the_collector(watcher):
    def freed(reference):
        if not has_gil():
            gc.collect()  # Without the GIL, even a bare pool's idle worker leaves its last release to the collector.
        return reference() is None

    gc.disable()
    try:
        pool = watcher.watch(ThreadPoolExecutor(1))
        result = weakref.ref(pool.submit(threading.Event).result())
        wait_until(lambda: freed(result))
        (worker,), reference = pool._threads, weakref.ref(pool)
        del pool
        wait_until(lambda: freed(reference) and not worker.is_alive())
    finally:
        gc.enable()
    assert watcher.outcomes() == {"ok": 1}
    assert watcher.value("executor_workers") is None


def test_a_dropped_pool_is_reported_until_it_has_drained(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1))
    futures = [pool.submit(gate.wait) for _ in range(3)]
    del pool
    watcher.expect("executor", workers_busy=1, queue_size=2)
    gate.set()
    wait(futures)
    assert watcher.outcomes() == {"ok": 3}
