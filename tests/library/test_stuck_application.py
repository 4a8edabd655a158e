"""The endpoint keeps answering while everything that it watches is stuck."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from sqlalchemy import create_engine

import poolwatch
from tests.servers.http import Scrape, scrape
from tests.servers.processes import free_port, running, wait_until

GUNICORN_APP = """
import threading
import poolwatch

def post_worker_init(worker):
    poolwatch.watch(worker, name="requests")
    poolwatch.serve("127.0.0.1:{port}")

def app(environ, start_response):
    threading.Event().wait()
"""

OUT_OF_FILES = """
import os, resource
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
import poolwatch

pool = poolwatch.watch(ThreadPoolExecutor(3), name="main")
scraper = HTTPConnection("127.0.0.1", poolwatch.serve("127.0.0.1:0").port)

def scrape():
    scraper.request("GET", "/metrics")
    return scraper.getresponse().read().decode()

assert "poolwatch_process_open_files" in scrape()
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
print(scrape())
"""


def test_a_connected_scraper_is_still_answered_when_the_process_is_out_of_files():
    result = subprocess.run([sys.executable, "-c", OUT_OF_FILES], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seen = Scrape(result.stdout)
    assert seen.value("executor_workers_max") == 3
    assert seen.value("process_cpu_seconds_total") > 0
    assert seen.value("process_open_files") is None


def test_workers_blocked_behind_a_full_connection_pool_show_with_rising_ages(watcher, tmp_path):
    engine = watcher.watch(
        create_engine(f"sqlite:///{tmp_path}/shop.db", pool_size=1, max_overflow=0, pool_timeout=120)
    )
    ages = ("executor_oldest_queued_seconds", "executor_oldest_running_seconds", "executor_stalled_seconds")
    ages += ("connection_pool_oldest_waiter_seconds", "connection_pool_oldest_checkout_seconds")
    with (
        poolwatch.serve("127.0.0.1:0", registry=watcher.registry) as server,
        watcher.watch(ThreadPoolExecutor(4)) as web,
        engine.connect(),
    ):
        for _ in range(10):
            web.submit(lambda: engine.connect().close())
        watcher.expect("connection_pool", waiters=4)
        first, second = scrape(f"{server.url}/metrics"), scrape(f"{server.url}/metrics")
    assert second.value("executor_queue_size") == 6
    assert all(second.value(age) > first.value(age) > 0 for age in ages)


def test_gunicorns_request_backlog_shows_while_every_thread_is_stuck(tmp_path):
    port, metrics_port = free_port(), free_port()
    (tmp_path / "stuck.py").write_text(GUNICORN_APP.format(port=metrics_port))
    options = ["--threads=2", f"--bind=127.0.0.1:{port}", "--config=stuck.py", "--graceful-timeout=0"]
    url = f"http://127.0.0.1:{metrics_port}/metrics"
    with (
        running([sys.executable, "-m", "gunicorn", *options, "stuck:app"], tmp_path / "log", cwd=tmp_path),
        ExitStack() as clients,
    ):
        wait_until(lambda: scrape(url), ignoring=OSError)
        for _ in range(5):
            clients.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET / HTTP/1.0\r\n\r\n")
        wait_until(
            lambda: (now := scrape(url)).value("executor_queue_size") == 3 and now.value("executor_workers_busy") == 2
        )
        assert scrape(url).value("executor_stalled_seconds", pool="requests") > 0
