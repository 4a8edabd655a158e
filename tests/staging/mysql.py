"""Lock scenes on a real MySQL or MariaDB server. A blocked statement costs a socket, and no thread."""

from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

import pymysql
from pymysql.constants import COMMAND

from tests.servers.mysql import APP_PASSWORD
from tests.servers.processes import wait_until

METADATA_WAIT = "Waiting for table metadata lock"
# Each makes a statement of about 17 KB on `orders`, which differs with its number.
LARGE_STATEMENTS = {
    "columns": lambda n: f"SELECT {', '.join(f'`n` AS `c{one}`' for one in range(900))} FROM orders WHERE id = {n}",
    "list": lambda n: f"SELECT * FROM orders WHERE id IN ({', '.join(str(n + one) for one in range(3500))})",
    "values": lambda n: f"INSERT INTO orders VALUES {', '.join(f'({n * 9000 + one}, 0)' for one in range(1500))}",
}
_schemas = count(1)


@dataclass(frozen=True)
class PileUp:
    innocent: int  # The oldest transaction, on another table.
    holders: list[int]
    ddl: int
    readers: list[int]


class Stage:
    """A scratch schema with the tables `orders` and `customers` (id, n; three rows each). Sessions are ids."""

    def __init__(self, server, schema):
        self.server = server
        self.schema = schema
        self.connections = {}
        self._root = server.connect()
        self.execute(f"CREATE DATABASE `{schema}`", f"USE `{schema}`")
        self.create_table("orders")
        self.create_table("customers")

    def execute(self, *statements):
        """Run statements as root in the schema, and return the last one's rows."""
        return _run(self._root, statements)

    def create_table(self, name, engine="InnoDB"):
        name = name.replace("`", "``")
        self.execute(
            f"CREATE TABLE `{name}` (id INT PRIMARY KEY, n INT) ENGINE={engine}",
            f"INSERT INTO `{name}` VALUES (1, 0), (2, 0), (3, 0)",
        )

    def fill(self, table, rows):
        """Add whole thousands of rows, up to a million, with ids from 10."""
        thousand = ", ".join(f"({number})" for number in range(1000))
        self.execute(
            "CREATE TABLE numbers (v INT PRIMARY KEY)",
            f"INSERT INTO numbers VALUES {thousand}",
            f"INSERT INTO {table} (id) SELECT 10 + a.v * 1000 + b.v FROM numbers a STRAIGHT_JOIN numbers b"
            f" WHERE a.v < {rows // 1000}",
            "DROP TABLE numbers",
        )

    def session(self, *statements, user="app", password=APP_PASSWORD):
        """A new session that has run these statements, and is now idle."""
        connection = self.server.connect(user, password, database=self.schema, ssl_disabled=True)
        self.connections[connection.thread_id()] = connection
        _run(connection, statements)
        return connection.thread_id()

    def run(self, session, *statements):
        return _run(self.connections[session], statements)

    def send(self, statement, session=None):
        """Start a statement, in a new session by default, and do not wait for its answer."""
        session = session or self.session()
        self.connections[session]._execute_command(COMMAND.COM_QUERY, statement)
        return session

    def answer(self, session):
        """Wait for the statement that was sent to end, raising its error if it failed."""
        self.connections[session]._read_query_result()

    def wait_for_state(self, sessions, *states):
        """Until the process list shows every one of these sessions in one of these states."""

        def arrived():
            now = dict(self.execute("SELECT ID, STATE FROM information_schema.PROCESSLIST"))
            return all(now.get(session) in states for session in sessions)

        wait_until(arrived, timeout=60)

    def block(self, statement, *states, session=None):
        """Start a statement, and wait until it is in one of these states; by default, behind a metadata lock."""
        session = self.send(statement, session)
        self.wait_for_state([session], *(states or [METADATA_WAIT]))
        return session

    def crowd(self, size, statement="SELECT * FROM orders WHERE id = 1", state=METADATA_WAIT):
        sessions = [self.send(statement) for _ in range(size)]
        self.wait_for_state(sessions, state)
        return sessions

    def row_waiters(self, size, statement="UPDATE orders SET n = n + 1 WHERE id = 1", session=None):
        def waiting():
            return int(self.execute("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")[0][1])

        expected = waiting() + size
        sessions = [session] if session else [self.session() for _ in range(size)]
        for one in sessions:
            self.run(one, "SET innodb_lock_wait_timeout = 3600")
        for one in sessions:
            self.send(statement, one)
        wait_until(lambda: waiting() == expected, timeout=120)
        return sessions

    def pile_up(self, readers=200, holders=1):
        """An idle transaction has read `orders`, an ALTER waits for it, and readers wait for the ALTER."""
        innocent = self.session("BEGIN", "SELECT * FROM customers")
        holding = [self.session("BEGIN", "SELECT * FROM orders") for _ in range(holders)]
        ddl = self.block("ALTER TABLE orders ADD COLUMN note VARCHAR(20) DEFAULT 'private-default'")
        return PileUp(innocent, holding, ddl, self.crowd(readers))

    def running_alter(self):
        """An ALTER that copies `orders` for minutes, holding a lock that stops its readers and writers."""
        self.fill("orders", 10_000)
        # Each row costs tens of milliseconds, so the ALTER is long and still ends at once when it is cancelled.
        slow = "LENGTH(SHA2(REPEAT(CONCAT('x', id), 500000), 512))"
        alter = f"ALTER TABLE orders ADD COLUMN slow INT AS ({slow}) STORED, ALGORITHM=COPY, LOCK=EXCLUSIVE"
        return self.block(alter, "copy to tmp table")

    def disconnect(self, session):
        self.connections.pop(session).close()
        self._wait_until_gone([session])

    def _wait_until_gone(self, sessions):
        def gone():
            return {row[0] for row in self.execute("SELECT ID FROM information_schema.PROCESSLIST")}.isdisjoint(
                sessions
            )

        # MySQL 9 fails that query for as long as any statement holds binary data.
        wait_until(gone, timeout=120, ignoring=pymysql.OperationalError)

    def close(self):
        # Newest first, so that no waiter gets to run.
        for session, connection in reversed(self.connections.items()):
            with suppress(pymysql.MySQLError):
                self.execute(f"KILL {session}")
            connection.close()
        self._wait_until_gone(self.connections)
        for *_, xid in self.execute("XA RECOVER"):
            with suppress(pymysql.MySQLError):
                self.execute(f"XA ROLLBACK '{xid.decode() if isinstance(xid, bytes) else xid}'")
        self.execute(f"DROP DATABASE `{self.schema}`")
        self._root.close()


def _run(connection, statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchall() if statements else ()


@contextmanager
def staged(server, schema=None):
    """Leaves the server as it was found."""
    stage = Stage(server, schema or f"shop{next(_schemas)}")
    try:
        yield stage
    finally:
        stage.close()
