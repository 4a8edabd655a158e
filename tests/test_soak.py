"""Twenty minutes of churn in pools, tables, keys and workers, through which nothing may grow.

Run it with `make soak`. SOAK_SECONDS sets another length.
"""

import os
import sys
import time
from pathlib import Path
from statistics import median

import psutil
import pytest

from poolwatch.model.labels import OTHER
from tests.servers.exporter import POOLWATCH, exporter
from tests.servers.http import Scrape, get
from tests.servers.processes import free_port, running, wait_until
from tests.staging.mysql import staged

SECONDS = float(os.environ.get("SOAK_SECONDS", 1200))
# How far a figure may rise from the second quarter of the run to the last: a share of it, plus an amount.
ALLOWED_GROWTH = {"memory_mb": (0.05, 2), "threads": (0, 4), "open_files": (0, 4), "series": (0.05, 10)}
PATIENT = {"X-Prometheus-Scrape-Timeout-Seconds": "60"}


def read(url):
    """The series that are checked, and how many there are in all. Parsing every one would take seconds."""
    lines = [line for line in get(url + "/metrics", PATIENT, 60).splitlines() if not line.startswith("#")]
    checked = ("poolwatch_db_table_lock_waiters", "poolwatch_operation_finished_total")
    get(url + "/api/status", timeout=60)
    return Scrape("".join(f"{line}\n" for line in lines if line.startswith(checked))), len(lines)


def figures(pid, **more):
    process = psutil.Process(pid)
    memory = process.memory_info().rss / 1e6
    return {"memory_mb": memory, "threads": process.num_threads(), "open_files": process.num_fds(), **more}


def listener_on(port):
    return next(one.pid for one in psutil.net_connections("tcp4") if one.status == "LISTEN" and one.laddr.port == port)


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 600)
def test_memory_threads_open_files_and_series_stay_flat(mysql, tmp_path):
    port, database = free_port(), f"--db={mysql.monitor_url}"
    program = [sys.executable, Path(__file__).with_name("soak_application.py")]
    command = [*POOLWATCH, "run", f"--web.listen-address=127.0.0.1:{port}", database, "--", *program]
    url = f"http://127.0.0.1:{port}"
    history, finished = {"serve": [], "run": [], "application": []}, []
    with exporter(database) as standalone, running(command, tmp_path / "run.log") as application:
        wait_until(lambda: f'"{OTHER}"' in read(url)[0].text, timeout=240, interval=2, ignoring=OSError)
        endpoint, end = listener_on(port), time.monotonic() + SECONDS
        while time.monotonic() < end or len(finished) < 8:
            schema = f"soak_{len(finished)}"  # So that each pile-up is on a table that is never seen again.
            with staged(mysql, schema) as stage:
                stage.pile_up(readers=5)
                (alone, series_alone), (whole, series_whole) = read(standalone.url), read(url)
            for metrics in (alone, whole):
                assert metrics.value("db_table_lock_waiters", schema=schema) == 6
            finished.append(sum(one.value for one in whole.series("operation_finished_total")))
            standalone.scrape()  # Between pile-ups, which is when it renews its login.
            history["serve"].append(figures(standalone.process.pid, series=series_alone))
            history["run"].append(figures(endpoint, series=series_whole))
            history["application"].append(figures(application.pid))
            time.sleep(0.5)
        assert "Traceback" not in standalone.log.read_text() + (tmp_path / "run.log").read_text()

    assert finished == sorted(finished), "a counter went backwards as workers came and went"
    assert finished[-1] > finished[len(finished) // 2], "the churn stopped"
    grown = []
    for who, samples in history.items():
        quarter = len(samples) // 4
        for figure in samples[0]:
            share, amount = ALLOWED_GROWTH[figure]
            early = median(sample[figure] for sample in samples[quarter : 2 * quarter])
            late = median(sample[figure] for sample in samples[-quarter:])
            print(f"{who:<12} {figure:<11} {early:>9.1f} -> {late:>9.1f}")
            if late > early * (1 + share) + amount:
                grown.append((who, figure, early, late))
    assert not grown
