"""Fresh scrapes of PostgreSQL over HTTP, beside postgres_exporter, and what they cost an unrelated UPDATE."""

import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.measuring import interleave, median_ratio, report
from benchmarks.scraping import exporter
from tests.servers.http import Scrape
from tests.servers.postgresql import postgresql_server
from tests.servers.programs import require
from tests.staging.postgresql import staged

WAITERS = 500
ROUNDS = 150
STALL_ROUNDS, STALL_SECONDS = 5, 1.0


def compare(scene, ours, theirs, **waiters):
    for kind, count in waiters.items():
        seen = Scrape(ours.get().decode())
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
def scraping(ours):
    done = threading.Event()

    def scrape():
        while not done.wait(0.1):
            ours.get()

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
        ours = stack.enter_context(exporter(serve, server.folder / "ours.log"))
        command, environment = [peer.program("prometheus-postgres-exporter")], {"DATA_SOURCE_NAME": url}
        theirs = stack.enter_context(exporter(command, server.folder / "theirs.log", env=environment))
        assert Scrape(ours.get().decode()).value("db_up") == 1
        assert b"\npg_up 1" in theirs.get()

        compare("idle", ours, theirs)
        with staged(server) as stage:
            stage.pile_up(WAITERS - 1)
            compare(f"{WAITERS} behind an ALTER", ours, theirs, metadata=WAITERS)
        with staged(server) as stage:
            stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")
            stage.row_waiters(WAITERS)
            compare(f"{WAITERS} on one row", ours, theirs, row=WAITERS)
            measure_stall(stage, ours)
        report("poolwatch's resident memory", ours.megabytes(), "MB")
        report("postgres_exporter's resident memory", theirs.megabytes(), "MB")


if __name__ == "__main__":
    main()
