"""Programs that know nothing of poolwatch. The one named on the command line starts once the file `begin` exists."""

import asyncio
import queue
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
from sqlalchemy.pool import QueuePool

from tests.run.shop.work import wait_for


def full_pools():
    """A pool of one, and four workers on four connections. Nobody ever waits."""

    def work(pool):
        while True:
            connection = pool.connect()
            time.sleep(1)
            connection.close()

    for size in (1, 4):
        pool = QueuePool(lambda: sqlite3.connect(":memory:", check_same_thread=False), size, max_overflow=0)
        for _ in range(size):
            threading.Thread(target=work, args=(pool,)).start()


class _KeepAlive(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


def small_http_pool():
    """Now and then two calls overlap on a pool of one, which discards the spare connection."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _KeepAlive)
    threading.Thread(target=server.serve_forever).start()
    pool = urllib3.HTTPConnectionPool(*server.server_address, maxsize=1)
    while True:
        for response in [pool.request("GET", "/", preload_content=False) for _ in range(2)]:
            response.read()
        time.sleep(10)


def long_jobs():
    list(ThreadPoolExecutor(2, "jobs").map(time.sleep, [150] * 10))


def batch():
    list(ThreadPoolExecutor(2, "jobs").map(time.sleep, [0.5] * 800))
    wait_for("never")


def polling():
    """As an idle Prefect server does."""

    async def poll(messages):
        while True:
            with suppress(queue.Empty):
                await asyncio.to_thread(messages.get, True, 0.1)

    asyncio.run(poll(queue.Queue()))


def short_job():
    list(ThreadPoolExecutor(2, "jobs").map(time.sleep, [1] * 40))


if __name__ == "__main__":
    wait_for("begin")
    globals()[sys.argv[1]]()
