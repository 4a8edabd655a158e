"""Starts the servers, services and monitoring that a set of drills needs."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.config.targets import parse_db
from poolwatch.demo.scenes import staged
from poolwatch.guard.policy import Policy
from poolwatch.guard.service import Guard
from tests.drills.plan import OVERRIDES
from tests.rules.shipped import FILES, own_rules_file
from tests.servers.alertmanager import alertmanager_server
from tests.servers.mysql import mysql_server
from tests.servers.postgresql import postgresql_server
from tests.servers.processes import wait_until
from tests.servers.prometheus import prometheus_server

SCRAPE_SECONDS = 15


@dataclass(frozen=True)
class Ground:
    prometheus: object
    alertmanager: object
    stages: dict  # By the drill's name, as are the servers.
    servers: dict


@contextmanager
def _database(flavour):
    if flavour == "postgresql":
        with postgresql_server() as server:
            yield server
    else:
        with mysql_server(flavour) as server:
            server.execute(r"GRANT SELECT ON `poolwatch\_demo\_%`.* TO monitor")  # For task tables.
            yield server


def _job(name, server, labels):
    return {"job_name": name, "static_configs": [{"targets": [server.url.removeprefix("http://")], "labels": labels}]}


def _open(stack, drill, server):
    """The application and the database's exporter are separate scrape jobs, as they are in production."""
    registry, labels = CollectorRegistry(), {"drill": drill.name} | ({"database": drill.name} if drill.tied else {})
    stage = stack.enter_context(staged(drill.scene, registry=registry, db=server and parse_db(server.app_url)))
    jobs = [_job(drill.name, stack.enter_context(poolwatch.serve("127.0.0.1:0", registry=registry)), labels)]
    if server:
        target = stage.watching(parse_db(f"main={server.monitor_url}"))
        target = replace(target, core_tables=((stage.scratch.name, "orders"),))
        exporter = stack.enter_context(poolwatch.serve("127.0.0.1:0", db=[target], registry=CollectorRegistry()))
        jobs.append(_job(f"{drill.name} exporter", exporter, labels))
        if drill.guarded:
            jobs.append(_job(f"{drill.name} guard", _guard(stack, target), labels))
    return stage, jobs


def _guard(stack, target):
    registry = CollectorRegistry()
    registry.register(guard := Guard([target], Policy(ddl_seconds=10)))
    stack.enter_context(guard)
    return stack.enter_context(poolwatch.serve("127.0.0.1:0", registry=registry))


@contextmanager
def drill_ground(drills):
    """Yields once Prometheus has scraped everything in its healthy state."""
    with ExitStack() as stack:
        # A lock alert is a whole server's, so each drill has its own.
        with ThreadPoolExecutor() as starters:
            starting = {
                drill.name: starters.submit(stack.enter_context, _database(drill.server))
                for drill in drills
                if drill.server
            }
        servers = {name: future.result() for name, future in starting.items()}
        stages, jobs = {}, []
        for drill in drills:
            stages[drill.name], its_jobs = _open(stack, drill, servers.get(drill.name))
            jobs += its_jobs
        alertmanager = stack.enter_context(alertmanager_server())
        own_rules = own_rules_file(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolwatch-")), OVERRIDES)
        config = {
            "global": {"scrape_interval": f"{SCRAPE_SECONDS}s"},
            "rule_files": [str(file) for file in (*FILES, own_rules)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            "scrape_configs": jobs,
        }
        prometheus = stack.enter_context(prometheus_server(config))
        wait_until(lambda: len(prometheus.query("up == 1")) == len(jobs), timeout=90, interval=0.5)
        yield Ground(prometheus, alertmanager, stages, servers)
