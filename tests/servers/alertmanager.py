"""A private Alertmanager on the shipped configuration, with a webhook of its own in place of the two URLs."""

import json
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import yaml

from tests.rules.shipped import FOLDER
from tests.servers.http import get
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require


@dataclass(frozen=True)
class Delivery:
    at: float  # time.monotonic()
    receiver: str
    group: str  # Those of one notification have the same.
    labels: dict
    annotations: dict


class Alertmanager:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"
        self.deliveries = []  # Of firing alerts, repeats included.

    def alerts(self):
        """Those that fire now. The state of a muted one is "suppressed"."""
        return json.loads(get(f"http://{self.address}/api/v2/alerts"))

    def send(self, *label_sets):
        body = json.dumps([{"labels": labels} for labels in label_sets]).encode()
        request = Request(f"http://{self.address}/api/v2/alerts", body, {"Content-Type": "application/json"})
        build_opener(ProxyHandler({})).open(request, timeout=15).close()


@contextmanager
def _webhook(deliveries):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            deliveries.extend(
                Delivery(
                    time.monotonic(), message["receiver"], message["groupKey"], alert["labels"], alert["annotations"]
                )
                for alert in message["alerts"]
                if alert["status"] == "firing"
            )
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def _relocated(installation, folder):
    """Debian's build has no flag for its templates' folder. In this copy that path is relative, and just as long."""
    original = installation.program("prometheus-alertmanager").read_bytes()
    program = Path(folder, "alertmanager")
    program.write_bytes(original.replace(b"/usr/share/prometheus/", b"usr//share/prometheus/"))
    program.chmod(0o700)
    return program


@contextmanager
def alertmanager_server():
    alertmanager, installation = Alertmanager(), require("alertmanager")
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder, _webhook(alertmanager.deliveries) as url:
        config = yaml.safe_load((FOLDER / "alertmanager.yml").read_text())
        for receiver in config["receivers"]:
            for webhook in receiver.get("webhook_configs", ()):
                webhook["url"] = url
        config_file, log = Path(folder, "alertmanager.yml"), Path(folder, "server.log")
        config_file.write_text(json.dumps(config))
        command = [
            _relocated(installation, folder),
            f"--config.file={config_file}",
            f"--storage.path={folder}/data",
            f"--web.listen-address={alertmanager.address}",
            "--cluster.listen-address=",
        ]
        with running(command, log, cwd=installation.root) as process:

            def ready():
                assert process.poll() is None, log.read_text()
                return get(f"http://{alertmanager.address}/-/ready")

            wait_until(ready, ignoring=OSError)
            yield alertmanager
