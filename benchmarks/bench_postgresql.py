"""Fresh scrapes of PostgreSQL over HTTP, beside postgres_exporter, and what they cost an unrelated UPDATE."""

import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from statistics import median

import psutil

from benchmarks.measuring import interleave, median_ratio, report
from tests.servers.http import Scrape, get
from tests.servers.postgresql import postgresql_server
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require
from tests.staging.postgresql import staged

WAITERS = 500
ROUNDS = 150
STALL_ROUNDS, STALL_SECONDS = 5, 1.0


class Exporter:
    def __init__(self, stack, command, log, up, **options):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}/metrics"
        process = stack.enter_context(running([*command, f"--web.listen-address={address}"], log, **options))
        self.process = psutil.Process(process.pid)
        wait_until(lambda: up in get(self.url), ignoring=OSError)

    def scrape_seconds(self):
        began = time.perf_counter()
        get(self.url)
        return time.perf_counter() - began

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])


def compare(scene, ours, theirs, **waiters):
    for kind, count in waiters.items():
        seen = Scrape(get(ours.url))
        assert (
            seen.value("db_lock_waiters", kind=kind) == seen.value("db_root_blocker_waiters", table="orders") == count
        )
    before = ours.cpu_seconds(), theirs.cpu_seconds()
    times = interleave({"ours": ours.scrape_seconds, "theirs": theirs.scrape_seconds}, ROUNDS)
    report(f"{scene}: poolwatch's scrape", median(times["ours"]) * 1000, "ms")
    report(f"{scene}: postgres_exporter's scrape", median(times["theirs"]) * 1000, "ms")
    report(f"{scene}: poolwatch is faster by", median_ratio(times["theirs"], times["ours"]), "x", at_least=2)
    share = (ours.cpu_seconds() - before[0]) / (theirs.cpu_seconds() - before[1])
    report(f"{scene}: its own CPU, as a share of postgres_exporter's", share, "x")


@contextmanager
def scraping(exporter):
    done = threading.Event()

    def scrape():
        while not done.wait(0.1):
            get(exporter.url)

    thread = threading.Thread(target=scrape)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure_stall(stage, ours):
    session = stage.session()

    def worst():
        deadline, longest = time.perf_counter() + STALL_SECONDS, 0.0
        while (began := time.perf_counter()) < deadline:
            stage.run(session, "UPDATE customers SET n = n + 1 WHERE id = 1")
            longest = max(longest, time.perf_counter() - began)
        return longest

    def worst_while_scraped():
        with scraping(ours):
            return worst()

    found = interleave({"alone": worst, "scraped": worst_while_scraped}, STALL_ROUNDS)
    added = max(found["scraped"]) - median(found["alone"])
    report(f"{WAITERS} on one row: added to an unrelated UPDATE's worst latency", added * 1000, "ms", at_most=50)


def main():
    peer = require("postgres-exporter")
    with postgresql_server() as server, ExitStack() as stack:
        # Both log in to `postgres`, so poolwatch has to name the tables of another database.
        url = f"{server.monitor_url}?sslmode=disable"
        serve = [sys.executable, "-m", "poolwatch", "serve", "--db", f"main={url}"]
        ours = Exporter(stack, serve, server.folder / "ours.log", 'poolwatch_db_up{target="main"} 1')
        command, environment = [peer.program("prometheus-postgres-exporter")], {"DATA_SOURCE_NAME": url}
        theirs = Exporter(stack, command, server.folder / "theirs.log", "\npg_up 1", env=environment)

        compare("idle", ours, theirs)
        with staged(server) as stage:
            stage.pile_up(WAITERS - 1)
            compare(f"{WAITERS} behind an ALTER", ours, theirs, metadata=WAITERS)
        with staged(server) as stage:
            stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")
            stage.row_waiters(WAITERS)
            compare(f"{WAITERS} on one row", ours, theirs, row=WAITERS)
            measure_stall(stage, ours)
        report("poolwatch's resident memory", ours.process.memory_info().rss / 2**20, "MB")
        report("postgres_exporter's resident memory", theirs.process.memory_info().rss / 2**20, "MB")


if __name__ == "__main__":
    main()
