"""What watching adds to a ThreadPoolExecutor, beside futurist and a wrapper on prometheus-client."""

import gc
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import futurist
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

import poolwatch
from benchmarks.measuring import interleave, median_ratio, report
from poolwatch.api.registries import trackers_for

WORKERS = 4
ROUNDS = 121


class OnPrometheusClient(ThreadPoolExecutor):
    """What people write by hand."""

    def __init__(self, workers):
        super().__init__(workers)
        self.submitted, self.finished = (Counter(name, name, registry=None) for name in ("submitted", "finished"))
        self.queued, self.busy = (Gauge(name, name, registry=None) for name in ("queued", "busy"))
        self.wait, self.run = (Histogram(name, name, registry=None) for name in ("wait", "run"))

    def submit(self, function, /, *args, **kwargs):
        submitted_at = time.monotonic()

        def measured():
            started_at = time.monotonic()
            self.queued.dec()
            self.busy.inc()
            self.wait.observe(started_at - submitted_at)
            try:
                return function(*args, **kwargs)
            finally:
                self.busy.dec()
                self.run.observe(time.monotonic() - started_at)
                self.finished.inc()

        self.submitted.inc()
        self.queued.inc()
        return super().submit(measured)


def watched(registry=None):
    return poolwatch.watch(ThreadPoolExecutor(WORKERS), name="benchmark", registry=registry or CollectorRegistry())


EXECUTORS = {
    "bare": lambda: ThreadPoolExecutor(WORKERS),
    "poolwatch": watched,
    "futurist": lambda: futurist.ThreadPoolExecutor(WORKERS),
    "a wrapper on prometheus-client": lambda: OnPrometheusClient(WORKERS),
    "BoundedExecutor": lambda: poolwatch.BoundedExecutor(WORKERS, name="bounded", max_queue=1_000_000),
}


def nothing():
    pass


def cpu_per_task(make, batch, tasks=4000):
    with make() as executor:
        gc.collect()
        started = time.process_time()
        for _ in range(tasks // batch):
            for future in [executor.submit(nothing) for _ in range(batch)]:
                future.result()
        return (time.process_time() - started) / tasks


def block(executor):
    gate, all_started = threading.Event(), threading.Barrier(WORKERS + 1)
    for _ in range(WORKERS):
        executor.submit(lambda: (all_started.wait(), gate.wait()))
    all_started.wait()
    return gate


def bytes_per_queued_task(make, tasks):
    with make() as executor:
        gate = block(executor)
        tracemalloc.start()
        for _ in range(tasks):
            executor.submit(nothing)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        gate.set()
    return size / tasks


def snapshot_milliseconds(queued):
    registry = CollectorRegistry()
    executor = watched(registry)
    gate = block(executor)
    for _ in range(queued):
        executor.submit(nothing)
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        snapshot = trackers_for(registry).snapshot()
        times.append(time.perf_counter() - started)
    assert snapshot.executors[0].queued == queued
    executor.shutdown(wait=False, cancel_futures=True)
    gate.set()
    return median(times) * 1000


def report_cpu(batch):
    contenders = {name: lambda make=make: cpu_per_task(make, batch) for name, make in EXECUTORS.items()}
    cpu = interleave(contenders, ROUNDS)
    ratios = {name: median_ratio(cpu[name], cpu["bare"]) for name in EXECUTORS if name != "bare"}
    work = f"no-op tasks, {batch:,} at a time"
    report(f"{work}: bare", median(cpu["bare"]) * 1e6, "us")
    for name, ratio in ratios.items():
        report(f"{work}: {name}", ratio, "x bare")
    report(f"{work}: added cost", (ratios["poolwatch"] - 1) / (ratios["futurist"] - 1), "x futurist's", at_most=0.5)


def main():
    for batch in (4000, 20):
        report_cpu(batch)
    for tasks in (10_000, 45_000):
        bare = bytes_per_queued_task(EXECUTORS["bare"], tasks)
        for name in ("poolwatch", "futurist"):
            added = bytes_per_queued_task(EXECUTORS[name], tasks) - bare
            report(f"memory added per task, {tasks:,} queued: {name}", added, "bytes")
    report("a snapshot with 1,000,000 tasks queued", snapshot_milliseconds(1_000_000), "ms", at_most=1)


if __name__ == "__main__":
    main()
