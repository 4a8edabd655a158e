"""Lock scenes on a real PostgreSQL server. A blocked statement costs a socket, and no thread."""

from contextlib import contextmanager
from itertools import count

import psycopg

from tests.servers.processes import wait_until
from tests.staging.mysql import PileUp

_databases = count(1)


class Stage:
    """A scratch database with the tables `orders` and `customers` (id, n; three rows each). Sessions are pids."""

    def __init__(self, server, database, options):
        self.server = server
        self.database = database
        self.connections = {}
        server.execute(f'CREATE DATABASE "{database}" OWNER app {options}')
        self._root = server.connect(dbname=database)
        self.create_table("orders")
        self.create_table("customers")

    @property
    def monitor_url(self):
        return f"{self.server.monitor_url}?dbname={self.database}"

    def execute(self, *statements):
        """Run statements as the superuser in the database, and return the last one's rows."""
        return _run(self._root, statements)

    def create_table(self, name):
        name = name.replace('"', '""')
        self.execute(
            f'CREATE TABLE "{name}" (id int PRIMARY KEY, n int)',
            f'INSERT INTO "{name}" VALUES (1, 0), (2, 0), (3, 0)',
            f'ALTER TABLE "{name}" OWNER TO app',
        )

    def session(self, *statements, user="app"):
        """A new session that has run these statements, and is now idle."""
        connection = self.server.connect(user, self.database)
        self.connections[connection.info.backend_pid] = connection
        _run(connection, statements)
        return connection.info.backend_pid

    def run(self, session, *statements):
        return _run(self.connections[session], statements)

    def send(self, statement, session=None):
        """Start a statement, in a new session by default, and do not wait for its answer."""
        session = session or self.session()
        wire = self.connections[session].pgconn
        wire.send_query(statement if isinstance(statement, bytes) else statement.encode())
        wait_until(lambda: wire.flush() == 0)
        return session

    def answer(self, session):
        """Wait for the statement that was sent to end, raising its error if it failed."""
        wire = self.connections[session].pgconn
        wait_until(lambda: wire.consume_input() or not wire.is_busy())
        for result in list(iter(wire.get_result, None)):
            if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)

    def wait_for_state(self, sessions, state):
        """Until each of these sessions has this wait event, or type of wait event."""
        listed = f"SELECT pid FROM pg_stat_activity WHERE '{state}' IN (wait_event_type, wait_event)"
        wait_until(lambda: {pid for (pid,) in self.execute(listed)}.issuperset(sessions), timeout=120)

    def block(self, statement, state="Lock", session=None):
        """Start a statement, and wait until it is in this state; by default, behind a lock."""
        session = self.send(statement, session)
        self.wait_for_state([session], state)
        return session

    def crowd(self, size, statement="SELECT * FROM orders WHERE id = 1"):
        sessions = [self.send(statement) for _ in range(size)]
        self.wait_for_state(sessions, "Lock")
        return sessions

    def row_waiters(self, size):
        return self.crowd(size, "UPDATE orders SET n = n + 1 WHERE id = 1")

    def pile_up(self, readers=200, holders=1):
        """An idle transaction has read `orders`, an ALTER waits for it, and readers wait for the ALTER."""
        innocent = self.session("BEGIN", "SELECT * FROM customers")
        holding = [self.session("BEGIN", "SELECT * FROM orders") for _ in range(holders)]
        ddl = self.block("ALTER TABLE orders ADD COLUMN note varchar(20) DEFAULT 'private-default'")
        return PileUp(innocent, holding, ddl, self.crowd(readers))

    def running_alter(self):
        """An ALTER that rewrites `orders` for many minutes, holding a lock that stops its readers and writers."""
        return self.block("ALTER TABLE orders ADD COLUMN slow text DEFAULT pg_sleep(600)::text", "PgSleep")

    def close(self):
        # Waiters first, so that none of them gets to run.
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        self.execute(f"SELECT pg_terminate_backend(pid) {others} AND wait_event_type = 'Lock'")
        self.execute(f"SELECT pg_terminate_backend(pid) {others}")
        for connection in self.connections.values():
            connection.close()
        wait_until(lambda: not self.execute(f"SELECT pid {others}"), timeout=120)
        for (name,) in self.execute("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()"):
            self.execute(f"ROLLBACK PREPARED '{name}'")
        self._root.close()
        self.server.execute(f'DROP DATABASE "{self.database}" WITH (FORCE)')


def _run(connection, statements):
    cursor = connection.cursor()
    for statement in statements:
        cursor.execute(statement)
    return cursor.fetchall() if cursor.description else []


@contextmanager
def staged(server, database=None, options=""):
    """Leaves the server as it was found. `options` go to CREATE DATABASE."""
    stage = Stage(server, database or f"shop{next(_databases)}", options)
    try:
        yield stage
    finally:
        stage.close()
