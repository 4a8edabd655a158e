"""Clients that keep running transactions, on a stage of either engine, for as long as the block lasts."""

import threading
import time
from contextlib import contextmanager, suppress

import psycopg
import pymysql

from tests.servers.processes import wait_until

BUMP = "UPDATE orders SET n = n + 1 WHERE id = {}"


@contextmanager
def _clients(stage, count, transaction):
    done, finished = threading.Event(), []

    def loop(number, session):
        while not done.is_set():
            with suppress(psycopg.OperationalError, pymysql.OperationalError):  # A deadlock, or a timeout.
                stage.run(session, "BEGIN")
                transaction(number, session, done)
            stage.run(session, "ROLLBACK")
            finished.append(session)

    sessions = [stage.session() for _ in range(count)]
    threads = [threading.Thread(target=loop, args=one, daemon=True) for one in enumerate(sessions)]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: len(finished) > 1)
        yield sessions
    finally:
        done.set()
        for thread in threads:
            thread.join()


def hot_row(stage, clients=100, hold_seconds=0.05, row=1):
    """Each client holds the same row of `orders` for a moment, over and over."""

    def transaction(_, session, done):
        stage.run(session, BUMP.format(row))
        done.wait(hold_seconds)

    return _clients(stage, clients, transaction)


def deadlock_storm(stage, clients=6):
    """Half of the clients take two rows of `orders` in one order, and half in the other."""

    def transaction(number, session, done):
        for row in (1, 2) if number % 2 else (2, 1):
            if not done.is_set():
                stage.run(session, BUMP.format(row))
                time.sleep(0.01)

    return _clients(stage, clients, transaction)


def lock_timeout_storm(stage, clients=12):
    """On MySQL or MariaDB. One session keeps a row, and the clients give up on it after a second each."""
    stage.session("BEGIN", BUMP.format(1))
    return _clients(
        stage, clients, lambda _, session, __: stage.run(session, "SET innodb_lock_wait_timeout = 1", BUMP.format(1))
    )
