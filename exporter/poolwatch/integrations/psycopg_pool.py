"""psycopg_pool's pools, sync and async."""

import weakref
from operator import attrgetter
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, require
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import chosen, database, database_in
from poolwatch.tracking.tracker import intercept, tracker_of


def _release(tracker: ConnectionTracker, release: Function, pool: Any, connection: Any) -> Any:
    tracker.check_in(weakref.ref(connection))
    return release(pool, connection)


def _track(pool: Any) -> Trackers:
    from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout, TooManyRequests

    require(pool, "_connect", "_pool")
    for kind, open_, acquire in (
        (ConnectionPool, ConnectionTracker.open, ConnectionTracker.acquire),
        (AsyncConnectionPool, ConnectionTracker.open_async, ConnectionTracker.acquire_async),
    ):
        intercept(kind, "_connect", open_)
        intercept(kind, "putconn", _release)
        intercept(kind, "getconn", acquire)
    library = Library(
        state=lambda pool: PoolState(pool.max_size or None, len(pool._pool), closed=pool.closed),
        # A leaked connection must stay collectable, since that is what ends its transaction. Its slot stays taken.
        key_of=weakref.ref,
        timeout_errors=(PoolTimeout, TooManyRequests),
        is_closed=attrgetter("closed"),
        driver_connection=lambda pool, reference: reference(),
    )
    tracker = tracker_of(pool, library.tracker)
    tracker.openings.follow_all(pool._pool.copy())
    return [tracker]


def _name(pool: Any) -> str | None:
    settings = pool.kwargs if isinstance(pool.kwargs, dict) else {}
    return chosen(pool.name) or database(settings) or database_in(pool.conninfo)


INTEGRATION = Integration(
    pools=[PoolClass("psycopg_pool", name, _track, _name) for name in ("ConnectionPool", "AsyncConnectionPool")]
)
