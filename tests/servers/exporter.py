"""The real `poolwatch` command, listening on a free loopback port."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.http import scrape
from tests.servers.processes import running, wait_until
from tests.servers.proxy import dead_port, hung_port

POOLWATCH = (sys.executable, "-m", "poolwatch")


@dataclass
class Exporter:
    process: subprocess.Popen
    url: str
    log: Path

    def scrape(self, path="/metrics", **options):
        return scrape(self.url + path, **options)


@contextmanager
def exporter(*arguments, **options):
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder:
        log = Path(folder, "exporter.log")
        with running([*POOLWATCH, "serve", "--web.listen-address=127.0.0.1:0", *arguments], log, **options) as process:

            def listening():
                assert process.poll() is None, log.read_text()
                return re.search(r"listening on (\S+),", log.read_text())

            yield Exporter(process, wait_until(listening)[1], log)


@contextmanager
def fleet_file(server, folder, size=200):
    """A config file of `size` targets. Every tenth is dead or hung, and the rest are `server`."""
    with ExitStack() as ports:
        broken = {0: ("dead", ports.enter_context(dead_port())), 10: ("hung", ports.enter_context(hung_port()))}
        targets = []
        for number in range(size):
            kind, port = broken.get(number % 20, ("live", server.port))
            url = f"{server.monitor_url.rpartition(':')[0]}:{port}"
            targets.append({"name": f"{kind}-{number}", "url": url, "labels": {"database": f"db{number}"}})
        path = Path(folder, "fleet.yml")
        path.write_text(json.dumps({"targets": targets}))
        yield path
