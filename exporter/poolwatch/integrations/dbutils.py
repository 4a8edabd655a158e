"""DBUtils' PooledDB. It connects under its lock, so waiters are counted around the call and not at that lock."""

from operator import attrgetter
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import require
from poolwatch.integrations.MySQLdb import remember_sessions
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import database, database_in
from poolwatch.tracking.tracker import intercept, tracker_of


def _track(pool: Any) -> Trackers:
    from dbutils.pooled_db import PooledDB, TooManyConnectionsError

    remember_sessions()
    require(pool, "_maxconnections", "_idle_cache", "_connections")
    intercept(PooledDB, "steady_connection", ConnectionTracker.open)
    intercept(PooledDB, "cache", ConnectionTracker.release)
    intercept(PooledDB, "connection", ConnectionTracker.acquire)
    library = Library(
        state=lambda pool: PoolState(pool._maxconnections or None, len(pool._idle_cache), pool._connections),
        # Not the wrapper itself, which must stay collectable: that is how a forgotten connection is returned.
        key_of=attrgetter("_con"),
        timeout_errors=(TooManyConnectionsError,),
        is_closed=attrgetter("_closed"),
        driver_connection=lambda pool, steady: steady._con,
    )
    tracker = tracker_of(pool, library.tracker)
    tracker.openings.follow_all(pool._idle_cache[:])
    return [tracker]


def _name(pool: Any) -> str | None:
    return database(pool._kwargs) or database_in(next(iter(pool._args), None))


INTEGRATION = Integration(pools=(PoolClass("dbutils.pooled_db", "PooledDB", _track, _name),))
