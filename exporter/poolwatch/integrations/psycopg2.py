"""psycopg2's pools and connections. A full pool refuses at once, and keeps no more than `minconn` idle."""

import weakref
from operator import attrgetter
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, require
from poolwatch.model.application import ServerSession
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import database, database_in
from poolwatch.tracking.descriptors import peer_of
from poolwatch.tracking.tracker import intercept, tracker_of


def _state(pool: Any) -> PoolState:
    if pool.closed:  # It goes on listing the connections that it has closed.
        return PoolState(pool.maxconn, 0, 0, closed=True)
    return PoolState(pool.maxconn, len(pool._pool), len(pool._used))


def _acquire(tracker: ConnectionTracker, getconn: Function, pool: Any, key: object) -> Any:
    # A closed pool raises the same error as a full one. A key that is in use gets the connection that it has.
    is_checkout = not pool.closed and key not in pool._used
    return tracker.acquire(getconn, pool, key) if is_checkout else getconn(pool, key)


def _release(
    tracker: ConnectionTracker, putconn: Function, pool: Any, connection: Any, key: object, close: bool
) -> None:
    if id(connection) not in pool._rused:
        putconn(pool, connection, key, close)
        return
    tracker.check_in(weakref.ref(connection))
    is_reusable = not close and not connection.closed
    putconn(pool, connection, key, close)
    if is_reusable and connection.closed:
        tracker.openings.discarded.add()


def _track(pool: Any) -> Trackers:
    from psycopg2.pool import AbstractConnectionPool, PoolError, SimpleConnectionPool, ThreadedConnectionPool

    require(pool, "_pool", "_used", "_rused")
    intercept(AbstractConnectionPool, "_connect", ConnectionTracker.open)
    for kind in (SimpleConnectionPool, ThreadedConnectionPool):
        intercept(kind, "putconn", _release)
        intercept(kind, "getconn", _acquire)
    library = Library(
        _state,
        key_of=weakref.ref,  # A dropped pool's connections must close with it.
        timeout_errors=(PoolError,),
        is_closed=attrgetter("closed"),
        driver_connection=lambda pool, one: one() if isinstance(one, weakref.ref) else one,
    )
    tracker = tracker_of(pool, library.tracker)
    tracker.openings.follow_all([*pool._pool, *pool._used.values()])
    return [tracker]


def _name(pool: Any) -> str | None:
    return database(pool._kwargs) or database_in(next(iter(pool._args), pool._kwargs.get("dsn")))


INTEGRATION = Integration(
    pools=(PoolClass("psycopg2.pool", "AbstractConnectionPool", _track, _name),),
    # Unlike `info`, these two check that it is still open. Its host may be a name, so the socket is asked.
    session=lambda one: ServerSession(peer_of(one.fileno()), one.get_backend_pid()),
)
