"""`poolwatch run` after gunicorn has recycled 1,000 workers, beside one that has only just started."""

import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.measuring import interleave, median_ratio, report
from tests.run.services import gunicorn, service, state_directories
from tests.servers.http import get
from tests.servers.processes import wait_until

WORKERS = 4
SERVER = gunicorn("on_flask:app", f"--workers={WORKERS}", "--max-requests=1", "--preload")


def recycle(shop, workers):
    assert len({shop.request("/orders/1")[1] for _ in range(workers)}) == workers
    shop.scrape_until(lambda seen: seen.value("executor_tasks_finished_total", pool="jobs", outcome="ok") == workers)


def seconds_to_scrape(shop):
    started = time.perf_counter()
    get(f"{shop.endpoint}/metrics")
    return time.perf_counter() - started


def disk_use(shop):
    (state,) = state_directories(shop.folder)
    wait_until(lambda: len(list(state.glob("*.member"))) == WORKERS + 1)
    return sum(path.stat().st_blocks for path in (state, *state.iterdir()))


def main():
    with ExitStack() as stack:
        shops = {}
        for workers in (WORKERS, 1000):
            shops[workers] = stack.enter_context(
                service(SERVER, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            )
            recycle(shops[workers], workers)
        times = interleave({workers: partial(seconds_to_scrape, shop) for workers, shop in shops.items()}, 201)
        report(
            "scrape time after 1,000 workers, against the start",
            median_ratio(times[1000], times[WORKERS]),
            "x",
            at_most=1.2,
        )
        report("disk use, against the start", disk_use(shops[1000]) / disk_use(shops[WORKERS]), "x", at_most=1.2)


if __name__ == "__main__":
    main()
