"""asyncpg's pool and connections."""

from operator import attrgetter, methodcaller
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, require
from poolwatch.model.application import ServerSession
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import database, database_in
from poolwatch.tracking.sessions import peer_address
from poolwatch.tracking.tracker import intercept, tracker_of


class _Holders(list[Any]):
    """The pool cannot be weakly referenced, so its tracker refers to this list of its. They are collected together."""

    pool: Any


def _state(watched: _Holders) -> PoolState:
    holders = watched[:]
    in_use = sum(holder._in_use is not None for holder in holders)
    # Not get_idle_size(), which fails if the loop's thread drops a connection between its two reads.
    idle = sum(holder._in_use is None and holder._con is not None for holder in holders)
    return PoolState(watched.pool.get_max_size(), idle, in_use, watched.pool._closed)


_LIBRARY = Library(
    state=_state,
    # A future that completes however the checkout ends: release() is not called for a connection that died.
    key_of=attrgetter("_holder._in_use"),
    is_closed=methodcaller("is_closed"),
    driver_connection=lambda holders, checkout: next(one._con for one in holders if one._in_use is checkout),
)


async def _acquire(tracker: ConnectionTracker, acquire: Function, *args: Any) -> Any:
    proxy = await tracker.acquire_async(acquire, *args)
    proxy._holder._in_use.add_done_callback(tracker.check_in)
    return proxy


def _track(pool: Any) -> Trackers:
    from asyncpg.pool import Pool, PoolConnectionHolder

    require(pool, "_acquire", "_get_new_connection", "_holders", "_closed")
    require(PoolConnectionHolder, "_in_use", "_con")
    intercept(Pool, "_get_new_connection", ConnectionTracker.open_async, tracked_by="_holders")
    intercept(Pool, "_acquire", _acquire, tracked_by="_holders")
    if not isinstance(pool._holders, _Holders):
        pool._holders = _Holders(pool._holders)
        pool._holders.pool = pool
    tracker = tracker_of(pool._holders, _LIBRARY.tracker)
    tracker.openings.follow_all(holder._con for holder in pool._holders if holder._con is not None)
    return [tracker]


def _name(pool: Any) -> str | None:
    return database(pool._connect_kwargs) or database_in(next(iter(pool._connect_args), None))


INTEGRATION = Integration(
    pools=(PoolClass("asyncpg.pool", "Pool", _track, _name),),
    session=lambda one: ServerSession(peer_address(one._transport.get_extra_info("peername")), one.get_server_pid()),
)
