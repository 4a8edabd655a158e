"""Rendering watched pools, beside the very same series held in ordinary prometheus-client metrics."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    enable_created_metrics,
    generate_latest,
)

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


def seconds_to_render(registry, set_created_series=disable_created_metrics):
    set_created_series()
    started = time.process_time()
    generate_latest(registry)
    return time.process_time() - started


def compare(count, rounds, at_most=None):
    registry = CollectorRegistry()
    pools = [poolwatch.watch(ThreadPoolExecutor(1), f"pool-{index}", registry=registry) for index in range(count)]
    for pool in pools:
        pool.submit(int).result()
    ordinary = ordinary_copy(registry)
    disable_created_metrics()
    assert generate_latest(ordinary).count(b"\n") == generate_latest(registry).count(b"\n")
    contenders = {
        "ours": lambda: seconds_to_render(registry),
        "with the same series": lambda: seconds_to_render(ordinary),
        "with their default _created series too": lambda: seconds_to_render(ordinary, enable_created_metrics),
    }
    times = interleave(contenders, rounds)
    report(f"{count:,} pools", median(ours := times.pop("ours")) * 1000, "ms")
    for name, theirs in times.items():
        report(f"{count:,} pools, against ordinary ones {name}", median_ratio(ours, theirs), "x", at_most=at_most)


if __name__ == "__main__":
    compare(3, 101)
    compare(100, 41, at_most=0.7)
    compare(500, 21)
