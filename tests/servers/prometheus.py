"""A private Prometheus, and its promtool."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from tests.servers.http import get
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require


def promtool(*arguments, stdin=None):
    """Return its output, or fail with it."""
    command = [require("prometheus").program("promtool"), *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Prometheus:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def api(self, path, **parameters):
        return json.loads(get(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def firing(self):
        return [alert for alert in self.api("alerts")["alerts"] if alert["state"] == "firing"]


@contextmanager
def prometheus_server(config):
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder:
        config_file, log = Path(folder, "prometheus.yml"), Path(folder, "server.log")
        config_file.write_text(json.dumps(config))
        port = free_port()
        command = [
            require("prometheus").program("prometheus"),
            f"--config.file={config_file}",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        with running(command, log) as process:
            prometheus = Prometheus(port)

            def ready():
                assert process.poll() is None, log.read_text()
                return get(f"{prometheus.url}/-/ready")

            wait_until(ready, ignoring=OSError)
            yield prometheus
