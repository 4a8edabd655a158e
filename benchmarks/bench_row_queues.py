"""Naming the root of a long queue for a row, and what that costs other writers; and a crowd of large statements."""

import resource
import sys
import time
from contextlib import closing, contextmanager
from statistics import mean, median

from benchmarks.bench_mysql import worst_update_seconds
from benchmarks.measuring import interleave, report
from benchmarks.scraping import exporter
from poolwatch.databases.poller import Poller
from poolwatch.databases.target import Target
from tests.databases.mysql.looking import TURN_ON_AND_OFF
from tests.servers.http import Scrape
from tests.servers.mysql import mysql_server
from tests.staging.mysql import LARGE_STATEMENTS, METADATA_WAIT, staged

ROUNDS = 5
CROWD = 2000


@contextmanager
def serving(server):
    command = [sys.executable, "-m", "poolwatch", "serve", "--db", server.monitor_url]
    with exporter(command, server.folder / "ours.log") as ours:
        yield ours


def root_of(metrics):
    return tuple(metrics.value(f"db_root_{name}") for name in ("sessions", "blocker_session_id", "blocker_waiters"))


def long_queues(server, lengths):
    """The exporter sees the queue while it is short, which only the servers with a cap need."""
    with staged(server) as stage, serving(server) as ours:
        stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 2")  # Older, idle and innocent.
        holder = stage.session("BEGIN", "UPDATE orders SET n = 1 WHERE id = 1")
        waiting = len(stage.row_waiters(1))
        ours.get()
        for length in lengths:
            waiting += len(stage.row_waiters(length - waiting))
            scene = f"{length} sessions on one row"
            scrapes = []
            contenders = {"alone": lambda: None, "scraped": lambda scrapes=scrapes: scrapes.append(ours.get())}
            worst = interleave(
                {name: lambda call=call: worst_update_seconds(stage, call) for name, call in contenders.items()}, ROUNDS
            )
            alone, scraped = (median(worst[name]) * 1000 for name in contenders)
            report(f"{scene}: an unrelated UPDATE's worst, unscraped", alone, "ms")
            report(f"{scene}: added to that by ten scrapes", scraped - alone, "ms", at_most=20)
            report(f"{scene}: time per scrape", median(ours.scrape_seconds() for _ in range(ROUNDS)) * 1000, "ms")
            right = mean(root_of(Scrape(one.decode())) == (1, holder, length) for one in scrapes)
            report(f"{scene}: scrapes with the holder as the one root of all", 100 * right, "%", at_least=100)


def large_statements(server, shape):
    with staged(server) as stage:
        scene = stage.pile_up(readers=0)
        crowd = [stage.send(LARGE_STATEMENTS[shape](number)) for number in range(1, CROWD + 1)]
        stage.wait_for_state(crowd, METADATA_WAIT)
        core = {"core_tables": ((stage.schema, "orders"),), "slow_query_seconds": 0}
        with closing(Poller(Target("db", "mysql", server.monitor_url, **core))) as poller:
            began, cpu = time.perf_counter(), time.process_time()
            db = poller.collect(detail=True)
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    what = f"{CROWD} statements of 17 KB, mostly {shape}"
    report(f"{what}: a snapshot in detail", seconds, "s", at_most=4.5)
    report(f"{what}: its CPU", cpu, "s")
    behind = sum(len(root.waiters) for root in db.locks.roots if root.session_id in scene.holders)
    report(f"{what}: sessions behind the root", behind, at_least=CROWD + 1)


def main(flavour):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 20_000), most))
    with mysql_server(flavour, "--max-connections=3100") as server:
        long_queues(server, (1000, 3000) if flavour in ("mysql-8.4", "mysql-9") else (1000,))
        server.execute(TURN_ON_AND_OFF.get(flavour, ["DO 0"])[0])
        for shape in ("columns", "list"):
            large_statements(server, shape)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["mysql-8.4"])
