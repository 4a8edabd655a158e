"""A scrape of MySQL over HTTP, beside mysqld_exporter; and what scraping costs a server that is already in trouble."""

import os
import sys
import threading
import time
from contextlib import contextmanager
from statistics import median

from benchmarks.measuring import interleave, median_ratio, report
from benchmarks.scraping import exporter
from tests.servers.http import Scrape
from tests.servers.mysql import MONITOR_PASSWORD, mysql_server
from tests.servers.programs import fetch
from tests.staging.mysql import staged

ROUNDS = 40
WAITERS = 1000
# Long enough for InnoDB's tables to refresh, so that each scrape reads everything anew.
PAUSE_SECONDS = 0.13


def measure(one):
    cpu, seconds = one.cpu_seconds(), one.scrape_seconds()
    time.sleep(PAUSE_SECONDS / 2)  # Also takes in whatever it does after answering, such as collecting garbage.
    return seconds, one.cpu_seconds() - cpu


@contextmanager
def exporters(server):
    peer = fetch("mysqld-exporter").program("prometheus-mysqld-exporter")
    # The peer's default collectors need this to succeed.
    server.execute("GRANT REPLICATION CLIENT ON *.* TO monitor")
    environment = {**os.environ, "DATA_SOURCE_NAME": f"monitor:{MONITOR_PASSWORD}@(127.0.0.1:{server.port})/"}
    serve = [sys.executable, "-m", "poolwatch", "serve", "--db", server.monitor_url]
    with (
        exporter(serve, server.folder / "ours.log") as ours,
        exporter([peer, "--collect.info_schema.processlist"], server.folder / "peer.log", env=environment) as theirs,
    ):
        yield ours, theirs


def compare(scene, ours, peer, metadata_waiters):
    def ours_fresh():
        time.sleep(PAUSE_SECONDS / 2)
        return measure(ours)

    results = interleave({"ours": ours_fresh, "peer": lambda: measure(peer)}, ROUNDS)
    assert Scrape(ours.get().decode()).value("db_lock_waiters", kind="metadata") == metadata_waiters
    assert b"\nmysql_info_schema_processlist_threads{" in peer.get()
    for index, what in enumerate(("time", "CPU")):
        mine, theirs = ([result[index] for result in results[name]] for name in ("ours", "peer"))
        report(f"{scene}: {what} per scrape, poolwatch", median(mine) * 1000, "ms")
        report(f"{scene}: {what} per scrape, mysqld_exporter", median(theirs) * 1000, "ms")
        report(f"{scene}: mysqld_exporter's {what} over poolwatch's", median_ratio(theirs, mine), "x", at_least=2)


def worst_update_seconds(stage, while_running):
    """The slowest of a stream of UPDATEs on a table that nobody has locked."""
    session, done, latencies = stage.session(), threading.Event(), []

    def update():
        while not done.wait(0.001):
            began = time.perf_counter()
            stage.run(session, "UPDATE customers SET n = n + 1 WHERE id = 1")
            latencies.append(time.perf_counter() - began)

    updater = threading.Thread(target=update)
    updater.start()
    try:
        for _ in range(10):
            while_running()
            time.sleep(PAUSE_SECONDS)
    finally:
        done.set()
        updater.join()
    return max(latencies)


def harm(scene, stage, ours, row_waiters):
    alone = worst_update_seconds(stage, lambda: None)
    scraped = worst_update_seconds(stage, ours.get)
    report(f"{scene}: added to an unrelated UPDATE's worst", (scraped - alone) * 1000, "ms", at_most=50)
    counted = Scrape(ours.get().decode()).value("db_lock_waiters", kind="row")
    report(f"{scene}: error in the count of waiters", abs(counted - row_waiters), at_most=0)


def main(flavour):
    with mysql_server(flavour) as server, exporters(server) as (ours, peer):
        compare("Idle", ours, peer, 0)
        with staged(server) as stage:
            stage.pile_up(WAITERS - 1)
            compare(f"{WAITERS} metadata waiters", ours, peer, WAITERS)
        report("Resident memory, mysqld_exporter", peer.megabytes(), "MB")
        with staged(server) as stage:
            stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")
            stage.row_waiters(WAITERS)
            harm(f"{WAITERS} sessions on one row", stage, ours, WAITERS)
        with staged(server) as stage:
            stage.fill("orders", 1_000_000)
            stage.session("BEGIN", "SELECT COUNT(n) FROM orders FOR UPDATE")
            stage.row_waiters(1)
            harm("1,000,000 row locks held", stage, ours, 1)
        report("Resident memory, poolwatch", ours.megabytes(), "MB", at_most=60)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["mysql-8.4"])
