import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import poolwatch
from tests.library.executors import raise_error


@pytest.fixture
def full(watcher, gate):
    def fill(when_full, max_queue=2):
        pool = poolwatch.BoundedExecutor(
            name="jobs", max_workers=1, max_queue=max_queue, when_full=when_full, registry=watcher.registry
        )
        futures = [pool.submit(gate.wait) for _ in range(1 + max_queue)]
        watcher.expect("executor", workers_busy=1, queue_size=max_queue, queue_capacity=max_queue)
        return pool, futures

    return fill


def test_a_full_queue_raises_and_a_cancellation_makes_room(full, watcher):
    pool, futures = full("raise")
    assert watcher.value("executor_queue_fullness_ratio") == 1
    with pytest.raises(poolwatch.QueueFullError, match="'jobs' is full: 2 tasks"):
        pool.submit(int)
    futures[-1].cancel()
    pool.submit(int)
    with pytest.raises(poolwatch.QueueFullError):
        pool.submit(int)
    assert watcher.value("executor_tasks_rejected_total", reason="full") == 2
    assert watcher.value("executor_tasks_rejected_total", reason="shutdown") == 0
    assert watcher.value("executor_tasks_submitted_total") == 4


def test_a_full_queue_runs_the_task_in_the_caller(full, watcher):
    pool, _ = full("caller")
    assert pool.submit(threading.current_thread).result() is threading.current_thread()
    assert isinstance(pool.submit(raise_error, KeyError()).exception(), KeyError)
    assert watcher.value("executor_tasks_rejected_total", reason="full") == 2
    assert watcher.value("executor_tasks_submitted_total") == 3


def test_a_full_queue_blocks_until_there_is_room(full, watcher, gate):
    pool, _ = full("block")
    blocked = ThreadPoolExecutor(1).submit(pool.submit, pow, 2, 3)
    with pytest.raises(TimeoutError):
        blocked.result(0.2)
    gate.set()
    assert blocked.result().result() == 8
    assert watcher.value("executor_tasks_rejected_total", reason="full") == 0


@pytest.mark.parametrize("when_full", ["raise", "block", "caller"])
def test_shutdown_refuses_even_when_full(full, watcher, when_full):
    pool, _ = full(when_full)
    callers = ThreadPoolExecutor(3)
    blocked = [callers.submit(pool.submit, int) for _ in range(3 if when_full == "block" else 0)]
    pool.shutdown(wait=False)
    for attempt in [*blocked, callers.submit(pool.submit, int), callers.submit(pool.submit, int)]:
        assert "after shutdown" in str(attempt.exception(30))
    assert watcher.value("executor_tasks_rejected_total", reason="shutdown") == len(blocked) + 2


def test_whoever_has_a_result_may_submit_again_even_with_no_queue(watcher, eager_switching):
    with poolwatch.BoundedExecutor(1, name="jobs", max_queue=0, registry=watcher.registry) as pool:
        assert sum(pool.submit(int, "1").result() for _ in range(2000)) == 2000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_queue": -1}, "max_queue must be a whole number"),
        ({"max_queue": "9"}, "max_queue must be a whole number"),
        ({"max_queue": 1, "when_full": "drop"}, "one of raise, block, caller, not 'drop'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(poolwatch.ConfigError, match=message):
        poolwatch.BoundedExecutor(name="jobs", **options)
