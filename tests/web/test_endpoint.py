"""The endpoint inside an application, and against scrapers that misbehave."""

import gzip
import socket
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
from prometheus_client import CollectorRegistry, Gauge

import poolwatch
from poolwatch.errors import ConfigError
from poolwatch.web import clients, scrapes
from poolwatch.web.access import refusal_of_detail
from tests.servers.http import Scrape, get, scrape
from tests.servers.processes import wait_until
from tests.servers.proxy import dead_port, hung_port

TIMEOUT = "X-Prometheus-Scrape-Timeout-Seconds"
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"


def fetch(server, path, **headers):
    return httpx.get(server.url + path, headers=headers, trust_env=False, timeout=30, verify=False)


def dial(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def run_python(program):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, timeout=90
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_format_follows_the_accept_header(serve):
    server = serve()
    plain, open_metrics = fetch(server, "/metrics"), fetch(server, "/metrics", Accept="application/openmetrics-text")
    assert plain.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert Scrape(plain.text).value("process_resident_memory_bytes") > 0
    assert open_metrics.headers["Content-Type"].startswith("application/openmetrics-text")
    assert open_metrics.text.endswith("# EOF\n")


def test_only_a_remote_scraper_gets_gzip(serve, monkeypatch):
    server = serve()
    assert "Content-Encoding" not in fetch(server, "/metrics").headers
    monkeypatch.setattr(scrapes, "is_loopback", lambda _: False)
    with httpx.stream("GET", server.url + "/metrics", trust_env=False) as response:
        assert b"poolwatch_process" in gzip.decompress(b"".join(response.iter_raw()))


def test_a_down_database_is_a_200_with_no_figures_and_the_endpoint_stays_ready(serve):
    with dead_port() as port:
        server = serve(db=f"main=mysql://u:hunter2@127.0.0.1:{port}")
        metrics = scrape(server.url + "/metrics")
        assert "hunter2" not in metrics.text + get(server.url + "/api/status")
    figures = {one.name: one for one in metrics.samples if one.name.startswith("poolwatch_db_")}
    assert figures.pop("poolwatch_db_up").value == 0
    assert [one.labels for one in figures.values()] == [{"target": "main", "reason": "refused"}]
    assert (get(server.url + "/-/ready"), get(server.url + "/-/healthy")) == ("Ready.\n", "Healthy.\n")


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("10", 9.5), ("0.5", 0.25), ("1e9", 59.5), *((bad, 4.5) for bad in (None, "", "soon", "-1", "0", "nan"))],
)
def test_collection_ends_before_the_scrapers_own_timeout(serve, monkeypatch, header, seconds):
    given = []

    async def snapshots(_targets, _names=None, *, timeout=None, **_):
        given.append(timeout)
        return []

    monkeypatch.setattr("poolwatch.databases.targets.Targets.snapshots", snapshots)
    get(serve().url + "/metrics", {} if header is None else {TIMEOUT: header})
    assert seconds in given


def test_probe_takes_configured_names_only_and_a_hung_target_holds_up_nothing_else(serve):
    with dead_port() as dead, hung_port() as hung:
        server = serve(db=[f"a b&c=mysql://u@127.0.0.1:{dead}", f"hung=mysql://u@127.0.0.1:{hung}"])
        assert scrape(server.url + "/probe?target=hung", headers={TIMEOUT: "0.2"}).value("db_up", target="hung") == 0
        probe = scrape(server.url + "/probe?target=a+b%26c")
        assert {one.labels.get("target") or one.labels["subject"] for one in probe.samples} == {"a b&c"}
        assert fetch(server, f"/probe?target=127.0.0.1:{dead}").status_code == 404
        assert fetch(server, "/probe").status_code == 400


@pytest.mark.parametrize("fault", ["hangs", "raises"])
def test_another_collectors_fault_stops_neither_health_nor_the_pools_series(serve, fault, caplog):
    registry, released = CollectorRegistry(), threading.Event()
    Gauge("theirs", "", registry=registry).set_function(lambda: released.wait(None if fault == "hangs" else 0) or 1 / 0)
    with poolwatch.watch(ThreadPoolExecutor(3), name="web", registry=registry):
        server = serve(registry=registry)
        metrics = scrape(server.url + "/metrics", headers={TIMEOUT: "0.2"})
        assert metrics.value("executor_workers_max", pool="web") == 3
        assert get(server.url + "/-/healthy")
        assert "a collector failed or hangs" in caplog.text
        released.set()
        wait_until(lambda: "theirs 1.0" in get(server.url + "/metrics"))


def test_scrapers_that_hang_up_or_talk_nonsense_leave_no_trace(serve, caplog):
    with hung_port() as port:
        server = serve(db=f"mysql://u@127.0.0.1:{port}")
        for request in [REQUEST, REQUEST[:20], b"\x16\x03\x01 Authorization: hunter2\r\n\r\n"] * 20:
            with dial(server) as client:
                client.sendall(request)
        assert scrape(server.url + "/metrics", headers={TIMEOUT: "0.2"}).value("db_up") == 0
        assert not [record for record in caplog.records if record.levelname == "ERROR" and "hangs" not in record.msg]


@pytest.mark.parametrize("request_bytes", [b"", REQUEST[:20], REQUEST], ids=["silent", "slow", "never reads"])
def test_a_client_that_goes_quiet_is_dropped(serve, monkeypatch, request_bytes):
    monkeypatch.setattr(clients, "QUIET_SECONDS", 1.0)
    registry = CollectorRegistry()
    Gauge("large", "x" * 20_000_000, registry=registry)
    server = serve(registry=registry)

    def is_dropped():
        try:
            client.send(b" " if request_bytes != REQUEST else b"\r\n")
        except ConnectionError:
            return True

    with dial(server) as client:
        client.sendall(request_bytes)
        if request_bytes:
            wait_until(is_dropped, interval=0.2)
        else:
            assert client.recv(1) == b""


def test_beyond_the_limit_the_quietest_client_makes_room(serve, monkeypatch):
    monkeypatch.setattr(clients, "MAX_CLIENTS", 5)
    server = serve()
    with ExitStack() as stack:
        crowd = [stack.enter_context(dial(server)) for _ in range(20)]
        assert get(server.url + "/-/healthy")
        with suppress(ConnectionResetError):
            assert crowd[0].recv(1) == b""


@pytest.mark.parametrize("path", ["/", "/api/status", "/debug/threads"])
def test_a_detail_path_refuses_a_foreign_host_while_metrics_do_not(serve, path):
    server = serve()
    assert fetch(server, path, Host="localhost.example").status_code == 403
    assert fetch(server, "/metrics", Host="localhost.example").status_code == 200
    assert fetch(server, path, Host="LOCALHOST:9").status_code == 200


@pytest.mark.parametrize(
    ("listening_on", "host", "authenticated", "refusal"),
    [
        *(("127.0.0.1", host, False, None) for host in ("localhost.", "127.0.0.2:1", "[::1]:1")),
        *(("::1", host, False, "Host") for host in ("", "127.0.0.1.example", "a@localhost", "0.0.0.0", "localhost:a")),
        *((address, "localhost", False, "--web.config.file") for address in ("0.0.0.0", "::", "192.0.2.1")),
        ("0.0.0.0", "exporter.example", True, None),
    ],
)
def test_detail_needs_loopback_or_authentication(listening_on, host, authenticated, refusal):
    answer = refusal_of_detail(listening_on=listening_on, host_header=host, authenticated=authenticated)
    assert refusal in answer if refusal else answer is None


def test_a_port_in_use_is_a_clear_error_and_closing_frees_it_and_every_thread(serve):
    before = set(threading.enumerate())
    server = serve()
    address = f"127.0.0.1:{server.port}"
    get(server.url + "/metrics")
    with pytest.raises(ConfigError, match=f"cannot listen on {address}: the port is already in use"):
        poolwatch.serve(address, registry=CollectorRegistry())
    server.close()
    poolwatch.serve(address, registry=CollectorRegistry()).close()
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_it_answers_after_the_main_thread_has_ended_and_never_delays_the_exit():
    output = run_python("""
        import signal, threading, time, poolwatch
        from tests.servers.http import get

        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
        server = poolwatch.serve("127.0.0.1:0")
        assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]

        def last_worker():
            threading.main_thread().join()
            print("poolwatch_process" in get(server.url + "/metrics"), bool(get(server.url + "/api/status")))

        threading.Thread(target=last_worker).start()
    """)
    assert output == "True True\n"


def test_a_forked_child_neither_stops_the_endpoint_nor_keeps_its_port():
    output = run_python("""
        import os, warnings, poolwatch
        from tests.servers.http import get

        warnings.simplefilter("ignore", DeprecationWarning)
        server = poolwatch.serve("127.0.0.1:0")
        closed, finished = os.pipe(), os.pipe()
        if os.fork() == 0:
            server.close()
            os.write(closed[1], b".")
            os.close(finished[1])
            os.read(finished[0], 1)
            os._exit(0)
        os.read(closed[0], 1)
        print(get(server.url + "/-/healthy"), end="")
        server.close()
        print(get(poolwatch.serve(f"127.0.0.1:{server.port}").url + "/-/ready"), end="")
    """)
    assert output == "Healthy.\nReady.\n"
