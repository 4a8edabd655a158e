"""Executors that bring a queue or a `submit` of their own, as programs' do."""

import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor, thread, wait
from contextlib import suppress

import pytest

from tests.servers.processes import wait_until


class Bounded(ThreadPoolExecutor):
    def __init__(self, workers):
        super().__init__(workers)
        self._work_queue = queue.Queue(50)

    def submit(self, function, /, *args):
        if self._work_queue.full():
            raise OverflowError
        return super().submit(function, *args)


class Copied(ThreadPoolExecutor):
    """Its `submit` is a changed copy of the original, and calls no other."""

    item_class = thread._WorkItem

    def submit(self, function, /, *args):
        future = Future()
        future.add_done_callback(lambda _: vars(self).setdefault("called_back", []).append(None))
        task = (function, args, {})
        self._work_queue.put(self.item_class(future, *((task,) if hasattr(self, "_resolve_work_item_task") else task)))
        self._adjust_thread_count()
        return future


class Item(thread._WorkItem):
    def __init__(self, *args):
        super().__init__(*args)


class CopiedWithItsOwnItems(Copied):
    item_class = Item


class Foreign(ThreadPoolExecutor):
    """Nothing of the original's makes its tasks."""

    def submit(self, function):
        self._work_queue.put(type("Job", (), {"run": lambda *_: function()})())
        self._adjust_thread_count()


@pytest.mark.parametrize("kind", [Bounded, Copied, CopiedWithItsOwnItems])
def test_hung_and_queued_tasks_are_counted(watcher, gate, kind):
    pool = watcher.watch(kind(2))
    futures = [pool.submit(gate.wait) for _ in range(40)]
    watcher.expect("executor", workers_busy=2, queue_size=38, partly_seen=0)
    gate.set()
    pool.shutdown()
    assert all(future.result() for future in futures)
    assert watcher.outcomes() == {"ok": 40}


def test_a_callback_from_before_the_item_was_queued_still_runs(watcher):
    with watcher.watch(Copied(1)) as pool:
        pool.submit(int)
    assert pool.called_back == [None]


def test_a_queue_sees_the_very_callable_and_future(watcher, gate):
    pool = watcher.watch(Bounded(1))
    pool.submit(gate.wait)
    watcher.expect("executor", workers_busy=1)
    future = pool.submit(print, "text")
    (item,) = pool._work_queue.queue
    assert item.future is future
    assert (item.task if hasattr(item, "task") else (item.fn, item.args, item.kwargs)) == (print, ("text",), {})
    assert (type(pool), vars(future).keys(), future._done_callbacks) == (Bounded, vars(Future()).keys(), [])
    future.cancel()


def test_tasks_that_a_program_takes_out_of_the_queue_are_cancelled_and_not_queued_for_ever(watcher, gate):
    pool = watcher.watch(Bounded(1))
    for _ in range(4):
        pool.submit(gate.wait)
    watcher.expect("executor", queue_size=3)
    pool._work_queue.queue.clear()
    watcher.expect("executor", queue_size=0, workers_busy=1, partly_seen=0)
    assert watcher.outcomes() == {"cancelled": 3}


def test_a_queue_that_refuses_counts_a_rejection(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1))
    pool._work_queue = queue.Queue(1)
    pool._work_queue.put = lambda item, put=pool._work_queue.put: put(item, block=item is None)
    pool.submit(gate.wait)
    watcher.expect("executor", workers_busy=1)
    pool.submit(int)
    with suppress(queue.Full):
        pool.submit(int)
    watcher.expect("executor", queue_size=1)
    assert watcher.value("executor_tasks_rejected_total", reason="full") == 1
    gate.set()  # Dropping the pool puts a sentinel in its queue, which needs room.


def test_a_worker_stays_busy_when_someone_else_ends_its_future(watcher, gate):
    pool = watcher.watch(ThreadPoolExecutor(1))
    future = pool.submit(gate.wait)
    wait_until(future.running)
    future.set_exception(TimeoutError())
    assert not wait([future], 0).not_done
    watcher.expect("executor", workers_busy=1)


def test_tasks_that_no_hook_sees_are_said_to_be_unseen_and_never_zero(watcher, gate):
    pool = watcher.watch(Foreign(2))
    watcher.expect("executor", partly_seen=1, workers_busy=None, queue_size=None, stalled_seconds=None, workers_max=2)
    for _ in range(7):
        pool.submit(gate.wait)
    watcher.expect("executor", partly_seen=1, workers_busy=None, queue_size=5, utilization_ratio=None)


def test_a_busy_pool_never_disagrees_with_its_own_queue(watcher, eager_switching):
    pool, stop = watcher.watch(ThreadPoolExecutor(2)), threading.Event()

    def churn():
        while not stop.is_set():
            futures = [pool.submit(int) for _ in range(20)]
            futures[-1].cancel()
            wait(futures)

    with ThreadPoolExecutor(2) as clients:
        runs = [clients.submit(churn) for _ in range(2)]
        unseen = [watcher.snapshot().executors[0].unseen for _ in range(2000)]
        stop.set()
    assert [run.result() for run in runs] == [None, None]
    assert not any(unseen)
