"""One process with 200 targets, a tenth of them dead or hung: scrape time, CPU and memory."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from benchmarks.measuring import report
from tests.servers.exporter import exporter, fleet_file
from tests.servers.http import Scrape, get
from tests.servers.mysql import mysql_server

TARGETS, LIVE, ROUNDS = 200, 180, 3
TIMEOUT = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}


def timed(url):
    began = time.perf_counter()
    text = get(url, TIMEOUT)
    return time.perf_counter() - began, text


def count_up(text):
    return sum(one.value for one in Scrape(text).series("db_up"))


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


with (
    mysql_server() as server,
    tempfile.TemporaryDirectory() as folder,
    fleet_file(server, folder, TARGETS) as config,
    exporter(f"--config.file={config}") as served,
):
    process = psutil.Process(served.process.pid)
    cpu = cpu_seconds(process)
    seconds, text = timed(served.url + "/metrics")
    assert count_up(text) == LIVE, served.log.read_text()
    report("/metrics, the first time: connecting, and finding out which hang", seconds, "s", at_most=10)
    report("CPU for that", cpu_seconds(process) - cpu, "s")

    cpu = cpu_seconds(process)
    scrapes = [timed(served.url + "/metrics") for _ in range(ROUNDS)]
    report("/metrics after that", median(seconds for seconds, _ in scrapes), "s", at_most=10)
    report("CPU for each target in it", (cpu_seconds(process) - cpu) / ROUNDS / TARGETS * 1000, "ms")
    assert all(count_up(text) == LIVE for _, text in scrapes)

    names = [one.labels["target"] for one in Scrape(text).series("db_up")]
    with ThreadPoolExecutor(TARGETS) as scrapers:
        probes = list(scrapers.map(timed, [f"{served.url}/probe?target={name}" for name in names]))
    live = [(seconds, text) for seconds, text in probes if count_up(text)]
    assert len(live) == LIVE
    report("200 of /probe at once: the slowest", max(seconds for seconds, _ in probes), "s", at_most=10)
    report("200 of /probe at once: the slowest live target", max(seconds for seconds, _ in live), "s")
    report("Series for each live target", len(Scrape(live[0][1]).samples))
    report("Resident memory", process.memory_info().rss / 1e6, "MB", at_most=150)
