"""Rendering watched pools, beside the very same series held in ordinary prometheus-client metrics."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest

import poolwatch
from benchmarks.measuring import interleave, median_ratio, report
from poolwatch.model.histogram import EDGES


def ordinary_copy(registry):
    copy = CollectorRegistry()
    for family in registry.collect():
        names = [name for name in family.samples[0].labels if name != "le"]
        kind = {"counter": Counter, "gauge": Gauge, "histogram": Histogram}[family.type]
        options = {"buckets": EDGES} if kind is Histogram else {}
        metric = kind(family.name, family.documentation, names, registry=copy, **options)
        for sample in family.samples:
            child = metric.labels(*(sample.labels[name] for name in names)) if names else metric
            if kind is not Histogram:
                child.inc(sample.value)
            elif sample.name.endswith("_sum"):
                child.observe(sample.value)
    return copy


def seconds_to_render(registry):
    started = time.process_time()
    generate_latest(registry)
    return time.process_time() - started


def compare(count, rounds, at_most=None):
    registry = CollectorRegistry()
    pools = [poolwatch.watch(ThreadPoolExecutor(1), f"pool-{index}", registry=registry) for index in range(count)]
    for pool in pools:
        pool.submit(int).result()
    ordinary = ordinary_copy(registry)
    assert generate_latest(ordinary).count(b"\n") == generate_latest(registry).count(b"\n")
    times = interleave({one: lambda one=one: seconds_to_render(one) for one in (registry, ordinary)}, rounds)
    report(f"{count:,} pools", median(times[registry]) * 1000, "ms")
    report(f"{count:,} pools", median_ratio(times[registry], times[ordinary]), "x ordinary", at_most=at_most)


if __name__ == "__main__":
    disable_created_metrics()  # They would give the peer more series to render.
    compare(3, 101)
    compare(100, 41, at_most=0.7)
    compare(500, 11)
