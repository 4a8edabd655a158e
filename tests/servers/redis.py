"""A private Redis, which keeps nothing on disk."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require


@dataclass(frozen=True)
class Redis:
    port: int
    process: subprocess.Popen

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"


@contextmanager
def redis_server(*options):
    installation, port = require("redis"), free_port()
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder:
        log = Path(folder, "server.log")
        command = [installation.program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", *options]
        with running(command, log, cwd=folder, env=installation.environment) as process:

            def answers():
                assert process.poll() is None, log.read_text()
                with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
                    connection.sendall(b"PING\r\n")
                    return connection.recv(64)

            wait_until(answers, ignoring=OSError)
            yield Redis(port, process)
