"""A private PgBouncer in front of a PostgreSQL server, in transaction mode."""

import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.servers.postgresql import APP_PASSWORD, AS_NOBODY, MONITOR_PASSWORD
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require

ADMIN_PASSWORD = "s3cret-admin"


@dataclass(frozen=True)
class PgBouncer:
    """Users: monitor (in stats_users), admin and app. Every database of the server goes by its own name."""

    port: int

    @property
    def monitor_url(self):
        return f"pgbouncer://monitor:{MONITOR_PASSWORD}@127.0.0.1:{self.port}"

    def url(self, dbname, user="app", password=APP_PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{dbname}"

    def execute(self, command):
        """On the admin console. Each row is a dict."""
        url = self.url("pgbouncer", "admin", ADMIN_PASSWORD)
        with psycopg.connect(url, autocommit=True, row_factory=psycopg.rows.dict_row) as console:
            cursor = console.execute(command)
            return cursor.fetchall() if cursor.description else []


@contextmanager
def pgbouncer(server, pool_size=5, *settings):
    """Each setting is `name=value`."""
    installation, pooler = require("pgbouncer"), PgBouncer(free_port())
    with tempfile.TemporaryDirectory(prefix="poolwatch-", dir="/tmp" if os.geteuid() == 0 else None) as name:
        # It refuses to run as root, and nobody else may be able to read the checkout.
        folder = Path(name)
        folder.chmod(0o755)
        program = shutil.copy(installation.program("pgbouncer"), folder)
        for libraries in installation.environment["LD_LIBRARY_PATH"].split(":"):
            for library in Path(libraries).glob("lib*.so.*"):
                if library.name.startswith(("libevent", "libcares")):
                    shutil.copy(library, folder)
        users = {"monitor": MONITOR_PASSWORD, "app": APP_PASSWORD, "admin": ADMIN_PASSWORD}
        (folder / "users").write_text("".join(f'"{user}" "{password}"\n' for user, password in users.items()))
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={server.port}",
            "[pgbouncer]",
            "listen_addr=127.0.0.1",
            f"listen_port={pooler.port}",
            "unix_socket_dir=",
            "auth_type=md5",
            f"auth_file={folder}/users",
            "stats_users=monitor",
            "admin_users=admin",
            "pool_mode=transaction",
            f"default_pool_size={pool_size}",
            "max_client_conn=500",
            *settings,
        ]
        (folder / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        options = {"env": {"LD_LIBRARY_PATH": name}, "cwd": folder, **(AS_NOBODY if os.geteuid() == 0 else {})}
        with running([program, "pgbouncer.ini"], folder / "log", stop=signal.SIGKILL, **options) as process:

            def ready():
                assert process.poll() is None, (folder / "log").read_text()
                return pooler.execute("SHOW VERSION")

            wait_until(ready, ignoring=psycopg.OperationalError)
            yield pooler
