"""What alerts quote: the findings, and the series that tie a lock's root to the line that holds it."""

import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry
from sqlalchemy import create_engine

import poolwatch
from poolwatch.databases.targets import Targets
from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import Reading
from poolwatch.metrics import servers
from poolwatch.metrics.connection_pools import CONNECTION_POOLS, MAX_HELD_SESSIONS
from poolwatch.metrics.findings import MAX_FINDINGS, finding_families
from poolwatch.model.application import ApplicationSnapshot, Checkout, ConnectionPoolSnapshot, ServerSession
from poolwatch.monitor.sources import Sources
from poolwatch.monitor.starts import FLAP_SECONDS, Starts
from poolwatch.web.server import Server
from tests.diagnosis.snapshots import full_pool
from tests.servers.exporter import POOLWATCH, exporter
from tests.servers.http import get
from tests.servers.processes import free_port, running, wait_until
from tests.servers.prometheus import prometheus_server
from tests.servers.proxy import dead_port
from tests.staging.mysql import staged

_HELD = 'count_values without () ("session", poolwatch_connection_pool_held_session_id)'
HOLDERS_OF_ROOTS = f"""
count_values without () ("session", poolwatch_db_root_blocker_server_session_id)
* on (server, session) group_left (holder, pool, operation, site)
(
  label_replace({_HELD}, "holder", "$1", "instance", "(.*)")
  and on (server, session) count by (server, session) ({_HELD}) == 1
)
"""


def finding(subject="main", site="", kind="connection-leak"):
    return Finding(kind, "critical", "cause", "connection_pool", subject, "A headline", "A story.", [], site=site)


def test_a_finding_that_flaps_keeps_its_start_and_one_that_ended_gets_another():
    starts = Starts()

    def at(seconds, *findings):
        return starts.update(findings, Reading(seconds, clock_offset=1000))

    assert at(0, finding()) == [1000]
    assert at(30) == []
    assert at(FLAP_SECONDS, finding("other"), finding(site="moved.py:1")) == [1000 + FLAP_SECONDS, 1000]
    assert at(2 * FLAP_SECONDS + 1, finding()) == [1001 + 2 * FLAP_SECONDS]


def test_findings_are_capped_and_a_site_has_no_folders():
    standing = [(finding(f"pool-{number}", "/srv/app/bill\udcffing.py:41"), 900 - number) for number in range(500)]
    [family] = finding_families(standing)
    first, *_, rest = family.samples

    assert len(family.samples) == MAX_FINDINGS + 1
    assert (first.labels["site"], first.value) == ("bill?ing.py:41", 900)
    assert (rest.labels["subject"], rest.labels["site"], rest.value) == ("__other__", "", 401)


def test_serve_exports_a_finding_that_nobody_looked_at_and_a_probe_only_its_own():
    with (
        dead_port() as port,
        exporter(*(f"--db={name}=mysql://monitor@127.0.0.1:{port}" for name in ("one", "two"))) as served,
    ):
        wait_until(lambda: len(served.scrape().series("finding", kind="database-down")) == 2, interval=0.2)
        [own] = served.scrape("/probe?target=two").series("finding")
    assert own.labels == {
        "kind": "database-down",
        "role": "cause",
        "severity": "critical",
        "subject": "two",
        "site": "",
    }


def test_guard_exports_no_finding_though_its_endpoint_watches_nothing(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with (
        dead_port() as port,
        running(
            [*POOLWATCH, "guard", f"--db=mysql://u@127.0.0.1:{port}", "--web.listen-address", address], tmp_path / "log"
        ),
    ):
        assert "nothing-watched" in wait_until(lambda: get(f"http://{address}/api/status"), ignoring=OSError)
        assert "poolwatch_finding" not in get(f"http://{address}/metrics")


def test_a_crowd_of_older_connections_from_one_line_does_not_hide_another_lines():
    crowd = [Checkout(number, "/app/listen.py:7", ServerSession("192.0.2.1:5432", number)) for number in range(1, 99)]
    root = Checkout(500, "/app/billing.py:41", ServerSession("192.0.2.1:5432", 812), "POST /charge")
    pool = ConnectionPoolSnapshot("main", 1, checkouts=(root, Checkout(0, "/app/unknown.py:1"), *crowd))
    [held] = (one for one in CONNECTION_POOLS.families([pool], 0) if one.name.endswith("held_session_id"))

    assert [one.value for one in held.samples] == [1, 812, *range(2, MAX_HELD_SESSIONS)]
    assert held.samples[1].labels.items() >= {("operation", "POST /charge"), ("site", "billing.py:41"), ("rank", "1")}
    assert "192.0.2.1" not in str(held.samples)


@pytest.mark.parametrize(
    ("address", "is_shared"),
    [
        ("192.0.2.1:3306", True),
        ("2001:db8::1:3306", True),
        ("127.0.0.1:3306", False),
        ("::1:3306", False),
        ("::ffff:127.0.0.1:3306", False),
        ("169.254.0.9:3306", False),
        ("/run/mysqld/mysqld.sock", False),
    ],
)
def test_a_local_address_names_another_server_on_another_host(monkeypatch, address, is_shared):
    here = servers.server_label(address)
    monkeypatch.setattr(servers, "_THIS_HOST", "another")
    assert (servers.server_label(address) == here) == is_shared


def test_prometheus_finds_the_line_that_holds_the_root_and_not_the_same_id_on_another_server(mysql):
    with ExitStack() as stack:
        stage = stack.enter_context(staged(mysql))
        registry = CollectorRegistry()
        url = f"{mysql.app_url.replace('mysql:', 'mysql+pymysql:')}/{stage.schema}"
        engine = poolwatch.watch(create_engine(url), "main", registry=registry)
        stack.callback(engine.dispose)
        stack.enter_context(engine.connect()).exec_driver_sql("SELECT * FROM customers")
        guilty, line = stack.enter_context(engine.connect()), sys._getframe().f_lineno
        [(root, *_), *_] = guilty.exec_driver_sql("SELECT CONNECTION_ID() FROM orders")
        stage.block("ALTER TABLE orders ADD COLUMN note INT")

        elsewhere = ApplicationSnapshot(connection_pools=(full_pool([root]),))
        endpoints = (
            poolwatch.serve("127.0.0.1:0", registry=registry),
            Server(Sources(Targets(), SimpleNamespace(snapshot=lambda: elsewhere, stacks=list)), "127.0.0.1:0"),
            poolwatch.serve("127.0.0.1:0", registry=CollectorRegistry(), db=mysql.monitor_url),
        )
        instances = [f"127.0.0.1:{stack.enter_context(one).port}" for one in endpoints]
        job = {"job_name": "all", "scrape_interval": "1s", "static_configs": [{"targets": instances}]}
        prometheus = stack.enter_context(prometheus_server({"scrape_configs": [job]}))
        wait_until(lambda: len(prometheus.query(_HELD)) == 3, timeout=60, interval=0.2)
        [found] = wait_until(lambda: prometheus.query(HOLDERS_OF_ROOTS), interval=0.2)

    expected = {"holder": instances[0], "pool": "main", "site": f"test_series.py:{line}", "session": str(root)}
    assert found["metric"].items() >= expected.items()
