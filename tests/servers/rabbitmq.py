"""A private RabbitMQ, with an Erlang port mapper of its own. All their ports are on loopback."""

import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require

_ERLANG_FLAGS = "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"


@dataclass(frozen=True)
class RabbitMQ:
    port: int
    process: subprocess.Popen

    @property
    def url(self):
        return f"amqp://guest:guest@127.0.0.1:{self.port}//"


def _connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=5)


@contextmanager
def rabbitmq_server():
    installation, port, mapper_port = require("rabbitmq"), free_port(), free_port()
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder:
        log, config = Path(folder, "server.log"), Path(folder, "rabbitmq.conf")
        config.write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
        env = installation.environment | {
            "PATH": f"{installation.root}/bin:{installation.environment['PATH']}",
            "HOME": folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(mapper_port),
            "ERL_AFLAGS": _ERLANG_FLAGS,  # Also for the short-lived node that it starts first.
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(config),
            "RABBITMQ_MNESIA_BASE": f"{folder}/data",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/plugins",
            "RABBITMQ_LOG_BASE": folder,
            "RABBITMQ_LOGS": "-",
        }
        # Left to itself, Erlang would start the port mapper as a daemon, which would outlive the test.
        with running([installation.program("epmd")], log, env=env):
            wait_until(lambda: _connect(mapper_port).close() is None, ignoring=OSError)
            command = [installation.root / "lib/rabbitmq/sbin/rabbitmq-server"]
            with running(command, log, stop=signal.SIGKILL, cwd=folder, env=env) as process:

                def answers():
                    assert process.poll() is None, log.read_text()
                    with _connect(port) as connection:
                        connection.sendall(b"AMQP\x00\x00\x09\x01")
                        return connection.recv(64)

                wait_until(answers, ignoring=OSError, interval=0.2, timeout=120)
                yield RabbitMQ(port, process)
