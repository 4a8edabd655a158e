"""Scenes on a real replica. `primary` is a stage on the primary, and `replica` a stage of the same tables."""

from contextlib import closing, contextmanager
from copy import copy

import psycopg
import pymysql

from tests.servers.processes import wait_until


@contextmanager
def replicated(primary, server):
    """The primary's stage as this replica of it has it. Its sessions end with the block."""
    replica = copy(primary)
    replica.server, replica.connections = server, {}
    place = {"database": primary.schema} if hasattr(primary, "schema") else {"dbname": primary.database}
    not_yet = (psycopg.Error, pymysql.Error)
    with closing(wait_until(lambda: server.connect(**place), ignoring=not_yet)) as replica._root:
        wait_until(lambda: len(replica.execute("SELECT * FROM customers")) == 3, ignoring=not_yet)
        try:
            yield replica
        finally:
            for connection in replica.connections.values():
                connection.close()


def _wait_for_replay_in(replica, state):
    replay = "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'startup'"
    wait_until(lambda: replica.execute(replay) == [(state,)])


def frozen_replay(primary, replica):
    """On PostgreSQL, a report needs rows that the primary has vacuumed away. Returns its session."""
    report = replica.session("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT * FROM orders")
    primary.execute("UPDATE orders SET n = n + 1", "VACUUM orders", "UPDATE customers SET n = n + 1")
    _wait_for_replay_in(replica, "RecoveryConflictSnapshot")
    return report


def replayed_lock(primary, replica, readers=6):
    """On PostgreSQL, readers of the standby wait for a lock that a session holds on the primary."""
    primary.session("BEGIN", "LOCK orders")
    primary.execute("UPDATE customers SET n = n + 1")  # Its commit sends the log.
    wait_until(lambda: replica.execute("SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock'"))
    return replica.crowd(readers)


def blocked_applier(primary, replica):
    """On either engine, an idle reader of the replica holds up an ALTER from the primary. Returns its session."""
    reader = replica.session("BEGIN", "SELECT * FROM orders")
    primary.execute("ALTER TABLE orders ADD COLUMN note INT")
    if hasattr(primary, "schema"):
        waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE = 'Waiting for table metadata lock'"
        wait_until(lambda: replica.execute(waiting))
    else:
        _wait_for_replay_in(replica, "relation")
    return reader
