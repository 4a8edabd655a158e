"""Every kind of executor, made real with two workers and driven through `submit(function, *args) -> Future`."""

import asyncio
import multiprocessing.pool
import os
import queue
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager

import anyio.to_thread
import uvloop
from gunicorn.config import Config
from gunicorn.workers.gthread import ThreadWorker

import poolwatch

WORKERS = 2


def wait_for_file(path):
    """A gate that works across processes too."""
    deadline = time.monotonic() + 60
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.005)
    return "done"


def raise_error(error):
    raise error


@contextmanager
def loop_in_thread(new_loop=asyncio.new_event_loop):
    """Yields a function that runs a coroutine on the loop and gives a concurrent future."""
    loop = new_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def thread_pool(watcher):
    with watcher.watch(ThreadPoolExecutor(WORKERS)) as pool:
        yield pool.submit


@contextmanager
def bounded(watcher):
    with poolwatch.BoundedExecutor(WORKERS, name="main", max_queue=100, registry=watcher.registry) as pool:
        yield pool.submit


@contextmanager
def process_pool(watcher):
    with watcher.watch(ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"))) as pool:
        yield pool.submit


@contextmanager
def _applying(pool):
    def submit(function, *args):
        future = Future()
        future.set_running_or_notify_cancel()
        pool.apply_async(function, args, callback=future.set_result, error_callback=future.set_exception)
        return future

    with pool:
        yield submit


def multiprocessing_processes(watcher):
    return _applying(watcher.watch(multiprocessing.get_context("spawn").Pool(WORKERS)))


def multiprocessing_threads(watcher):
    return _applying(watcher.watch(multiprocessing.pool.ThreadPool(WORKERS)))


@contextmanager
def gunicorn_worker(watcher):
    config = Config()
    config.set("threads", WORKERS)
    worker = ThreadWorker(1, os.getpid(), [], None, 30, config, None)
    worker.tpool = worker.get_thread_pool()  # As its init_process does, before it begins to serve.
    with watcher.watch(worker).tpool as pool, closing(worker.tmp):
        yield pool.submit


@contextmanager
def asyncio_loop(watcher, new_loop=asyncio.new_event_loop):
    async def set_up():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(WORKERS))
        watcher.watch(asyncio.get_running_loop())

    with loop_in_thread(new_loop) as run:
        run(set_up()).result()
        yield lambda *call: run(asyncio.to_thread(*call))


def uvloop_loop(watcher):
    return asyncio_loop(watcher, uvloop.new_event_loop)


@contextmanager
def anyio_limiter(watcher):
    async def set_up():
        watcher.watch(anyio.to_thread.current_default_thread_limiter()).total_tokens = WORKERS

    with loop_in_thread() as run:
        run(set_up()).result()
        yield lambda *call: run(anyio.to_thread.run_sync(*call))


@contextmanager
def own_pool(watcher):
    meter = poolwatch.ExecutorMeter("main", max_workers=WORKERS, registry=watcher.registry)
    tasks = queue.SimpleQueue()

    def work():
        for task, future in iter(tasks.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(task())
                except Exception as error:
                    future.set_exception(error)

    def submit(*call):
        task, future = meter.task(*call), Future()
        future.add_done_callback(lambda _: task.cancel())
        tasks.put((task, future))
        return future

    for _ in range(WORKERS):
        threading.Thread(target=work, daemon=True).start()
    yield submit
    for _ in range(WORKERS):
        tasks.put(None)


EXECUTORS = (thread_pool, bounded, process_pool, gunicorn_worker, asyncio_loop, uvloop_loop, anyio_limiter, own_pool)
WITHOUT_CANCELLING = (multiprocessing_processes, multiprocessing_threads)
