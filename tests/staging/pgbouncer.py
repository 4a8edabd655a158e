"""Queues in a real PgBouncer, in front of a PostgreSQL stage."""

from contextlib import contextmanager

import psycopg

from tests.servers.pgbouncer import pgbouncer
from tests.servers.processes import wait_until

POOL_SIZE = 5


class PooledStage:
    def __init__(self, stage, pooler):
        self.stage = stage
        self.pooler = pooler
        self.clients = []

    def client(self, *statements):
        """A new client that has run these statements, and is now idle."""
        url = self.pooler.url(self.stage.database)
        self.clients.append(psycopg.connect(url, autocommit=True, application_name="billing"))
        for statement in statements:
            self.clients[-1].execute(statement)
        return self.clients[-1]

    def crowd(self, size, statement="SELECT * FROM orders", *, queued):
        """Start a statement in each of these new clients, and wait until `queued` clients wait in the pooler."""
        for client in [self.client() for _ in range(size)]:
            client.pgconn.send_query(statement.encode())
        wait_until(lambda: sum(row["cl_waiting"] for row in self.pooler.execute("SHOW POOLS")) == queued)

    def behind_a_lock(self, queued=65):
        """Every server connection waits for a table. Returns the session that holds it, which is not pooled."""
        holder = self.stage.session("BEGIN", "LOCK orders")
        self.crowd(POOL_SIZE + queued, queued=queued)
        return holder

    def behind_idle_transactions(self, queued=65):
        for _ in range(POOL_SIZE):
            self.client("BEGIN", "SELECT * FROM customers")
        self.crowd(queued, queued=queued)


@contextmanager
def pooled(stage, *settings):
    with pgbouncer(stage.server, POOL_SIZE, *settings) as pooler:
        scene = PooledStage(stage, pooler)
        try:
            yield scene
        finally:
            for client in scene.clients:
                client.close()
