"""Starts the servers, services and monitoring that a set of drills needs."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.config.targets import parse_db
from poolwatch.demo.scenes import staged
from poolwatch.guard.policy import Policy
from poolwatch.guard.service import Guard
from tests.drills.plan import OVERRIDES
from tests.drills.programs import Staged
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


def _jobs(drill, stage):
    """The application and the database's exporter are separate scrape jobs, as they are in production."""
    labels = {"drill": drill.name} | ({"database": drill.name} if drill.tied else {})
    relabelling = [{"target_label": label, "replacement": value} for label, value in labels.items()]

    def job(name, urls, discovery=None):
        listed = {"static_configs": [{"targets": [urlsplit(url).netloc for url in urls]}]}
        discovered = {"file_sd_configs": [{"files": [str(discovery)]}]}
        return {"job_name": name, "relabel_configs": relabelling, **(discovered if discovery else listed)}

    return [job(drill.name, stage.applications, stage.discovery), job(f"{drill.name} exporter", stage.exporters)]


def _demo(stack, drill, server):
    registry, exporters = CollectorRegistry(), []
    stage = stack.enter_context(staged(drill.scene, registry=registry, db=server and parse_db(server.app_url)))
    application = stack.enter_context(poolwatch.serve("127.0.0.1:0", registry=registry))
    if server:
        target = stage.watching(parse_db(f"main={server.monitor_url}"))
        target = replace(target, core_tables=((stage.scratch.name, "orders"),))
        exporters.append(stack.enter_context(poolwatch.serve("127.0.0.1:0", db=[target], registry=CollectorRegistry())))
        if drill.guarded:
            exporters.append(_guard(stack, target))

    def execute(statement):
        with stage.scratch.client().connect() as connection:
            connection.exec_driver_sql(statement)

    urls = [one.url for one in exporters]
    return Staged([application.url], stage.begin, urls, lambda: {"root": stage.root_session}, execute)


def _guard(stack, target):
    registry = CollectorRegistry()
    registry.register(guard := Guard([target], Policy(ddl_seconds=10)))
    stack.enter_context(guard)
    return stack.enter_context(poolwatch.serve("127.0.0.1:0", registry=registry))


def _stage(stack, drill, server):
    return drill.program(stack, server) if drill.program else _demo(stack, drill, server)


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
        stages = {drill.name: _stage(stack, drill, servers.get(drill.name)) for drill in drills}
        jobs = [job for drill in drills for job in _jobs(drill, stages[drill.name])]
        alertmanager = stack.enter_context(alertmanager_server())
        own_rules = own_rules_file(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolwatch-")), OVERRIDES)
        config = {
            "global": {"scrape_interval": f"{SCRAPE_SECONDS}s"},
            "rule_files": [str(file) for file in (*FILES, own_rules)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            "scrape_configs": jobs,
        }
        prometheus = stack.enter_context(prometheus_server(config))
        targets = sum(len(stage.applications + stage.exporters) for stage in stages.values())
        wait_until(lambda: len(prometheus.query("up == 1")) == targets, timeout=90, interval=0.5)
        yield Ground(prometheus, alertmanager, stages, servers)
