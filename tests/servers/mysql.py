"""A private MySQL or MariaDB server, in its stock configuration but for size and durability."""

import getpass
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pymysql

from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require

MONITOR_PASSWORD = "s3cret-monitor"
APP_PASSWORD = "s3cret-app"


class MySQLServer:
    """Accounts: root (no password), monitor (the documented grants alone) and app (everything on data)."""

    def __init__(self, flavour, folder, options):
        self.flavour = flavour
        self.is_mariadb = flavour == "mariadb"
        self.installation = require(flavour)
        self.folder = folder
        self.port = free_port()
        self.socket = folder / "mysql.sock"
        self.log = folder / "server.log"
        self.options = options
        self.process = None
        self._running = ExitStack()

    @property
    def monitor_url(self):
        return f"mysql://monitor:{MONITOR_PASSWORD}@127.0.0.1:{self.port}"

    @property
    def app_url(self):
        return f"mysql://app:{APP_PASSWORD}@127.0.0.1:{self.port}"

    def connect(self, user="root", password="", **options):
        return pymysql.connect(unix_socket=str(self.socket), user=user, password=password, autocommit=True, **options)

    def execute(self, *statements):
        """Run statements as root, and return the last one's rows."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall()

    def _shared_options(self):
        base = self.installation.root / ("usr" if self.is_mariadb else "")
        options = ["--no-defaults", f"--basedir={base}", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        if self.flavour == "mysql-5.7":
            options.append(f"--lc-messages-dir={base}/share/mysql")
        return [*options, f"--user={getpass.getuser()}", "--innodb-flush-log-at-trx-commit=0"]

    def initialize(self):
        if self.is_mariadb:
            program, options = "mariadb-install-db", ["--auth-root-authentication-method=normal", "--skip-test-db"]
        else:
            program, options = "mysqld", ["--initialize-insecure"]
        command = [self.installation.program(program), *self._shared_options(), *options]
        result = subprocess.run(command, env=self.installation.environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def start(self):
        command = [
            self.installation.program("mariadbd" if self.is_mariadb else "mysqld"),
            *self._shared_options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.socket}",
            "--loose-mysqlx=OFF",
            *([] if any(one.startswith("--log-bin") for one in self.options) else ["--skip-log-bin"]),
            "--max-connections=1300",
            *self.options,
        ]
        server = running(command, self.log, stop=signal.SIGKILL, env=self.installation.environment)
        self.process = self._running.enter_context(server)

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.socket.exists() and self.execute("SELECT 1")

        wait_until(ready, timeout=120, interval=0.1, ignoring=pymysql.OperationalError)

    def stop(self):
        """As a crash would."""
        self._running.close()


@contextmanager
def mysql_server(flavour="mysql-8.4", *options):
    with tempfile.TemporaryDirectory(prefix="poolwatch-") as folder:
        server = MySQLServer(flavour, Path(folder), options)
        server.initialize()
        try:
            server.start()
            server.execute(
                f"CREATE USER monitor IDENTIFIED BY '{MONITOR_PASSWORD}'",
                "GRANT PROCESS ON *.* TO monitor",
                "GRANT SELECT ON performance_schema.* TO monitor",
                f"CREATE USER app IDENTIFIED BY '{APP_PASSWORD}'",
                "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, INDEX, LOCK TABLES, RELOAD ON *.* TO app",
                "FLUSH LOGS",
            )
            yield server
        finally:
            server.stop()


@contextmanager
def primary_and_replica(flavour):
    """The replica is read-only, and follows from the moment that both have their accounts."""
    with (
        mysql_server(flavour, "--log-bin=binlog", "--server-id=1", "--binlog-format=ROW") as primary,
        mysql_server(flavour, "--server-id=2") as replica,
    ):
        primary.execute("CREATE USER replicator", "GRANT REPLICATION SLAVE ON *.* TO replicator")
        file, position, *_ = primary.execute("SHOW BINARY LOGS")[-1]
        change = (
            f"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {primary.port}, MASTER_USER = 'replicator',"
            f" MASTER_LOG_FILE = '{file}', MASTER_LOG_POS = {position}"
        )
        if flavour in ("mariadb", "mysql-5.7"):
            replica.execute(change, "START SLAVE")
        else:
            replica.execute(
                change.replace("MASTER", "REPLICATION SOURCE", 1).replace("MASTER", "SOURCE"), "START REPLICA"
            )
        replica.execute("SET GLOBAL read_only = ON")
        yield primary, replica
