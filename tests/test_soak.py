"""Twenty minutes of churn in pools, tables, keys and workers, through which nothing may grow.

Run it with `make soak`. SOAK_SECONDS sets another length.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path
from statistics import median

import psutil
import pytest

from tests.servers.exporter import POOLWATCH, exporter
from tests.servers.http import get, scrape
from tests.servers.processes import free_port, running, wait_until
from tests.staging.mysql import staged

SECONDS = float(os.environ.get("SOAK_SECONDS", 1200))
# How far a figure may rise from the second quarter of the run to the last: a share of it, plus an amount.
ALLOWED_GROWTH = {"memory_mb": (0.05, 2), "threads": (0, 4), "open_files": (0, 4), "series": (0.05, 10)}


def figures(pid, series):
    process = psutil.Process(pid)
    return {
        "memory_mb": process.memory_info().rss / 1e6,
        "threads": process.num_threads(),
        "open_files": process.num_fds(),
        "series": series,
    }


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 300)
def test_memory_threads_open_files_and_series_stay_flat(mysql, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    program = [sys.executable, Path(__file__).with_name("soak_application.py"), tmp_path / "pid"]
    command = [*POOLWATCH, "run", f"--web.listen-address={address}", f"--db={mysql.monitor_url}", "--", *program]
    history = {"serve": [], "run": [], "application": []}
    with exporter(f"--db={mysql.monitor_url}") as standalone, running(command, tmp_path / "run.log") as supervisor:
        url = f"http://{address}"
        wait_until(lambda: scrape(url + "/metrics").series("operation_finished_total"), ignoring=OSError)
        application = int((tmp_path / "pid").read_text())
        finished, end = [], time.monotonic() + SECONDS
        for number in count():
            if time.monotonic() > end:
                break
            with staged(mysql, f"soak_{number}") as stage:  # A table that is never seen again.
                stage.pile_up(readers=5)
                alone, whole = standalone.scrape(), scrape(url + "/metrics")
                for page in (standalone.url + "/api/status", url + "/api/status"):
                    get(page)
            for metrics in (alone, whole):
                assert metrics.value("db_table_lock_waiters", schema=f"soak_{number}") == 6
            finished.append(sum(one.value for one in whole.series("operation_finished_total")))
            history["serve"].append(figures(standalone.process.pid, len(alone.samples)))
            history["run"].append(figures(supervisor.pid, len(whole.samples)))
            history["application"].append(figures(application, 0))
            time.sleep(0.5)
        assert "Traceback" not in standalone.log.read_text() + (tmp_path / "run.log").read_text()

    assert finished == sorted(finished), "a counter went backwards as workers came and went"
    assert finished[-1] > finished[len(finished) // 2], "the churn stopped"
    grown = []
    for who, samples in history.items():
        quarter = len(samples) // 4
        for figure, (share, amount) in ALLOWED_GROWTH.items():
            early = median(sample[figure] for sample in samples[quarter : 2 * quarter])
            late = median(sample[figure] for sample in samples[-quarter:])
            print(f"{who:<12} {figure:<11} {early:>9.1f} -> {late:>9.1f}")
            if late > early * (1 + share) + amount:
                grown.append((who, figure, early, late))
    assert not grown
