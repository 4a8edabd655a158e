"""A private PostgreSQL server, in its stock configuration but for size, durability and prepared transactions."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require

MONITOR_PASSWORD = "s3cret-monitor"
APP_PASSWORD = "s3cret-app"
NOBODY = 65534


def _copy_for_nobody(root, folder):
    """The server refuses to run as root, and nobody else may be able to read the checkout."""
    copy = folder / "programs"
    unused = shutil.ignore_patterns("*.a", "bitcode", "doc", "locale", "man", "pgxs", "right", "terminfo")
    for part in ("lib", "share"):
        shutil.copytree(root / part, copy / part, symlinks=True, ignore=unused)
    (copy / "bin").mkdir()
    # The one path that the programs do not find from their own. The server works in the data folder.
    zones, relative = os.fsencode(root / "share/zoneinfo"), b"../programs/share/zoneinfo"
    for name in ("bin/initdb", "bin/postgres"):
        (copy / name).write_bytes((root / name).read_bytes().replace(zones, relative.ljust(len(zones), b"\0")))
        (copy / name).chmod(0o700)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    return copy


class PostgreSQLServer:
    """Roles: postgres (trusted on the socket), monitor (pg_read_all_stats alone) and app (may create databases)."""

    def __init__(self, folder, settings):
        self.folder = folder  # It holds the socket.
        self.data = folder / "data"
        self.log = folder / "server.log"
        self.port = free_port()
        self.settings = settings
        self.process = None
        self._running = ExitStack()
        self._root = require("postgresql").root
        self._options = {"cwd": self.data, "env": {"PATH": os.defpath, "TZ": "UTC"}}
        self.data.mkdir(mode=0o700)
        if os.geteuid() == 0:
            self._root = _copy_for_nobody(self._root, folder)
            self._options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def url(self, user, password, dbname="postgres"):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{dbname}"

    @property
    def monitor_url(self):
        return self.url("monitor", MONITOR_PASSWORD)

    @property
    def app_url(self):
        return self.url("app", APP_PASSWORD)

    def connect(self, user="postgres", dbname="postgres", **options):
        """Over the socket, where no role needs a password."""
        options = {"autocommit": True, "prepare_threshold": None, **options}
        return psycopg.connect(host=str(self.folder), port=self.port, user=user, dbname=dbname, **options)

    def execute(self, *statements, user="postgres", dbname="postgres"):
        """Run statements, as the superuser unless told, and return the last one's rows."""
        with self.connect(user, dbname) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def write_private(self, name, content):
        """A file in the data folder that only the server can read, as a TLS key must be."""
        path, owner = self.data / name, self.data.stat()
        path.write_bytes(content)
        path.chmod(0o600)
        os.chown(path, owner.st_uid, owner.st_gid)

    def initialize(self):
        options = ["--username=postgres", "--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8"]
        command = [self._root / "bin/initdb", *options, "--no-locale", "--no-sync", self.data]
        result = subprocess.run(command, capture_output=True, text=True, **self._options)
        assert result.returncode == 0, result.stdout + result.stderr

    def start(self):
        settings = [
            "listen_addresses=127.0.0.1",
            f"port={self.port}",
            f"unix_socket_directories={self.folder}",
            "max_connections=650",
            "max_prepared_transactions=10",
            "fsync=off",
            *self.settings,
        ]
        command = [self._root / "bin/postgres", "-D", self.data, *(f"--{setting}" for setting in settings)]
        self.process = self._running.enter_context(running(command, self.log, stop=signal.SIGQUIT, **self._options))

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.execute("SELECT 1")

        wait_until(ready, timeout=120, interval=0.05, ignoring=psycopg.OperationalError)

    def stop(self):
        """As a crash would."""
        self._running.close()


@contextmanager
def postgresql_server(*settings):
    """Each setting is `name=value`."""
    # Root's TMPDIR may be closed to the user that the server runs as.
    with tempfile.TemporaryDirectory(prefix="poolwatch-", dir="/tmp" if os.geteuid() == 0 else None) as folder:
        server = PostgreSQLServer(Path(folder), settings)
        server.initialize()
        try:
            server.start()
            server.execute(
                f"CREATE ROLE monitor LOGIN PASSWORD '{MONITOR_PASSWORD}' IN ROLE pg_read_all_stats",
                f"CREATE ROLE app LOGIN CREATEDB PASSWORD '{APP_PASSWORD}'",
                "GRANT CREATE ON DATABASE postgres TO app",
                "GRANT CREATE ON SCHEMA public TO app",
            )
            yield server
        finally:
            server.stop()
