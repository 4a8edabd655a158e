"""An operation, beside the prometheus-client histogram, counter and gauge that give the same signals."""

import time
from statistics import median

from prometheus_client import Counter, Gauge, Histogram

import poolwatch
from benchmarks.measuring import interleave, median_ratio, report
from poolwatch.model.histogram import EDGES

RUNS = 10_000
# The peer at its fastest: with its labels looked up once, and no context manager.
DURATION = Histogram("duration", "", ["operation"], buckets=EDGES).labels("export")
IN_PROGRESS = Gauge("in_progress", "", ["operation"]).labels("export")
FINISHED = Counter("finished", "", ["operation", "outcome"])
SUCCEEDED, FAILED = FINISHED.labels("export", "ok"), FINISHED.labels("export", "error")


def by_hand():
    for _ in range(RUNS):
        IN_PROGRESS.inc()
        started = time.monotonic()
        try:
            pass
        except BaseException:
            FAILED.inc()
            raise
        else:
            SUCCEEDED.inc()
        finally:
            DURATION.observe(time.monotonic() - started)
            IN_PROGRESS.dec()


def with_context_managers():
    for _ in range(RUNS):
        with DURATION.time(), IN_PROGRESS.track_inprogress(), FAILED.count_exceptions():
            SUCCEEDED.inc()


def with_block():
    for _ in range(RUNS):
        with poolwatch.operation("export"):
            pass


@poolwatch.operation("export")
def export():
    pass


def decorated():
    for _ in range(RUNS):
        export()


def with_distinct_keys():
    for key in range(RUNS):
        with poolwatch.operation("keyed", key=key):
            pass


def cpu_per_run(loop):
    started = time.process_time()
    loop()
    return (time.process_time() - started) / RUNS


def main():
    loops = (by_hand, with_context_managers, with_block, decorated, with_distinct_keys)
    cpu = interleave({loop: lambda loop=loop: cpu_per_run(loop) for loop in loops}, 41)
    report("prometheus-client, with inc() and observe()", median(cpu[by_hand]) * 1e6, "us")
    report("prometheus-client, with its context managers", median(cpu[with_context_managers]) * 1e6, "us")
    for what, loop in (("with operation(name)", with_block), ("@operation(name)", decorated)):
        report(f"{what}, against inc() and observe()", median_ratio(cpu[loop], cpu[by_hand]), "x", at_most=0.5)
        report(
            f"{what}, against context managers", median_ratio(cpu[loop], cpu[with_context_managers]), "x", at_most=0.5
        )
    report("with operation(name, key), all keys distinct; no peer", median(cpu[with_distinct_keys]) * 1e6, "us")


if __name__ == "__main__":
    main()
