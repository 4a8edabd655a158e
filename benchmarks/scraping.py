"""An exporter's process, scraped as Prometheus does it: over a kept connection."""

import time
from contextlib import contextmanager
from http.client import HTTPConnection

import psutil

from tests.servers.processes import free_port, running, wait_until


class Exporter:
    def __init__(self, process, port):
        self.process = psutil.Process(process.pid)
        self._http = HTTPConnection("127.0.0.1", port, timeout=30)
        wait_until(self.get, ignoring=OSError)

    def get(self):
        try:
            self._http.request("GET", "/metrics")
            return self._http.getresponse().read()
        except OSError:
            self._http.close()
            raise

    def scrape_seconds(self):
        began = time.perf_counter()
        self.get()
        return time.perf_counter() - began

    def cpu_seconds(self):
        # Linux's clock for another process: nanoseconds, where /proc counts hundredths of a second.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def megabytes(self):
        return self.process.memory_info().rss / 1e6


@contextmanager
def exporter(command, log, **options):
    port = free_port()
    with running([*command, f"--web.listen-address=127.0.0.1:{port}"], log, **options) as process:
        yield Exporter(process, port)
