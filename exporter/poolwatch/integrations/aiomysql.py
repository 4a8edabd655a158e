"""aiomysql's pool and connections."""

from operator import attrgetter
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, require
from poolwatch.model.application import ServerSession
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import database
from poolwatch.tracking.sessions import peer_address
from poolwatch.tracking.tracker import intercept, tracker_of

_LIBRARY = Library(
    state=lambda pool: PoolState(pool.maxsize, pool.freesize, len(pool._used), pool.closed),
    is_closed=attrgetter("closed"),
)


async def _fill(tracker: ConnectionTracker, fill: Function, pool: Any, *args: Any) -> None:
    await fill(pool, *args)
    tracker.openings.follow_all(pool._free)


def _track(pool: Any) -> Trackers:
    from aiomysql import Pool

    require(pool, "_acquire", "_fill_free_pool", "_free", "_used")
    intercept(Pool, "_fill_free_pool", _fill)
    intercept(Pool, "release", ConnectionTracker.release)
    intercept(Pool, "_acquire", ConnectionTracker.acquire_async)
    tracker = tracker_of(pool, _LIBRARY.tracker)
    tracker.openings.follow_all([*pool._free, *pool._used])
    return [tracker]


INTEGRATION = Integration(
    pools=(PoolClass("aiomysql.pool", "Pool", _track, lambda pool: database(pool._conn_kwargs)),),
    session=lambda one: ServerSession(peer_address(one._writer.get_extra_info("peername")), one.thread_id()),
)
