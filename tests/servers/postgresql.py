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
from tests.servers.programs import CONDA, require

MONITOR_PASSWORD = "s3cret-monitor"
APP_PASSWORD = "s3cret-app"
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
CONDA.update({f"postgresql-{major}": [f"postgresql {major}.*"] for major in (13, 14)})
FLAVOUR = os.environ.get("POSTGRESQL_FLAVOUR", "postgresql")


def _copy_for_nobody(root, folder):
    """The server refuses to run as root, and nobody else may be able to read the checkout."""
    copy = folder / "programs"
    unused = shutil.ignore_patterns("*.a", "bitcode", "doc", "locale", "man", "pgxs", "right", "terminfo")
    for part in ("lib", "share"):
        shutil.copytree(root / part, copy / part, symlinks=True, ignore=unused)
    (copy / "bin").mkdir()
    # The one path that the programs do not find from their own. The server works in the data folder.
    zones, relative = os.fsencode(root / "share/zoneinfo"), b"../programs/share/zoneinfo"
    for name in ("bin/initdb", "bin/postgres", "bin/pg_basebackup"):
        (copy / name).write_bytes((root / name).read_bytes().replace(zones, relative.ljust(len(zones), b"\0")))
        (copy / name).chmod(0o700)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    return copy


class PostgreSQLServer:
    """Roles: postgres (trusted on the socket), monitor (pg_read_all_stats alone) and app (may create databases)."""

    def __init__(self, folder, settings, flavour):
        self.flavour = flavour
        self.folder = folder  # It holds the socket.
        self.data = folder / "data"
        self.log = folder / "server.log"
        self.port = free_port()
        self.settings = settings
        self.process = None
        self._running = ExitStack()
        self._root = require(flavour).root
        self._options = {"cwd": self.data, "env": {"PATH": os.defpath, "TZ": "UTC"}}
        self.data.mkdir(mode=0o700)
        if os.geteuid() == 0:
            self._root = _copy_for_nobody(self._root, folder)
            self._options |= AS_NOBODY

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

    def copy_from(self, primary):
        """In place of `initialize`, for a streaming standby."""
        source = [f"--host={primary.folder}", f"--port={primary.port}", "--username=postgres"]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", f"--pgdata={self.data}"]
        command = [self._root / "bin/pg_basebackup", *source, *options]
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
def _new_server(settings, flavour):
    # Root's TMPDIR may be closed to the user that the server runs as.
    with tempfile.TemporaryDirectory(prefix="poolwatch-", dir="/tmp" if os.geteuid() == 0 else None) as folder:
        server = PostgreSQLServer(Path(folder), settings, flavour)
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def postgresql_server(*settings, flavour=FLAVOUR):
    """Each setting is `name=value`."""
    with _new_server(settings, flavour) as server:
        server.initialize()
        server.start()
        server.execute(
            f"CREATE ROLE monitor LOGIN PASSWORD '{MONITOR_PASSWORD}' IN ROLE pg_read_all_stats",
            f"CREATE ROLE app LOGIN CREATEDB PASSWORD '{APP_PASSWORD}'",
            "GRANT CREATE ON DATABASE postgres TO app",
            "GRANT CREATE ON SCHEMA public TO app",
        )
        yield server


@contextmanager
def standby_of(primary):
    """Its replay waits for queries for ever, as on a replica kept for reports."""
    with _new_server(["max_standby_streaming_delay=-1"], primary.flavour) as standby:
        standby.copy_from(primary)
        standby.start()
        yield standby
