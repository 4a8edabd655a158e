"""redis-py's pools: sync and async, blocking or not."""

import os
import sys
import weakref
from collections.abc import Hashable
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, patch
from poolwatch.model.application import ConnectionPoolSnapshot
from poolwatch.tracking.connections import Library, PoolState, Ticket
from poolwatch.tracking.lasting import LastingTracker
from poolwatch.tracking.tracker import intercept, tracker_at, tracker_of

_UNLIMITED = 2**31  # The default maximum, in the versions that have no real one.
# Some versions raise a plain ConnectionError for both, as they do when the server is down.
_POOL_IS_FULL = ("Too many connections", "No connection available.")
# Who takes a connection to keep it. `Redis` does for `single_connection_client`.
_KEEPERS = ("PubSub.", "ClusterPubSub.", "Monitor.", "Redis.__init__", "Redis.initialize")
_KEEPING_PACKAGES = ("celery.", "kombu.")
_BLOCKING_COMMANDS = frozenset(
    ("BLMOVE", "BLMPOP", "BLPOP", "BRPOP", "BRPOPLPUSH", "BZMPOP", "BZPOPMAX", "BZPOPMIN", "XREAD", "XREADGROUP")
)


def _socket(connection: Any) -> object:
    """A connection object outlives its socket, and opens another when it is next used."""
    connection = getattr(connection, "_conn", connection)  # Client-side caching wraps it.
    return getattr(connection, "_sock", None) or getattr(connection, "_writer", None)


def _free(pool: Any) -> list[Any]:
    """The sync blocking pool has a queue, with None for each connection that it has yet to make."""
    return list(pool.pool.queue if hasattr(pool, "pool") else pool._available_connections)


def _state(pool: Any) -> PoolState:
    max_size = pool.max_connections if pool.max_connections < _UNLIMITED else None
    if getattr(pool, "pid", os.getpid()) != os.getpid():  # A forked copy empties itself on first use.
        return PoolState(max_size, 0, 0)
    free = _free(pool)
    in_use = pool.max_connections - len(free) if hasattr(pool, "pool") else len(pool._in_use_connections)
    return PoolState(max_size, sum(_socket(one) is not None for one in free), in_use)


_LIBRARY = Library(_state, "redis", is_closed=lambda socket: getattr(socket, "_closed", False))


def _is_taken_to_keep() -> bool:
    frame = sys._getframe()
    while (module := str(frame.f_globals.get("__name__"))).startswith("poolwatch.") and frame.f_back:
        frame = frame.f_back
    return module.startswith(_KEEPING_PACKAGES) or frame.f_code.co_qualname.startswith(_KEEPERS)


class _Tracker(LastingTracker):
    def __init__(self, pool: object) -> None:
        super().__init__(pool, _LIBRARY)

    def give_up(self, ticket: Ticket, error: BaseException | None) -> None:
        super().give_up(ticket, TimeoutError() if str(error) in _POOL_IS_FULL else error)

    def check_out(self, ticket: Ticket, key: Any) -> None:
        super().check_out(ticket, key)
        self.follow_socket(key())
        if _is_taken_to_keep():
            self.expect_to_last(key)

    def release(self, call: Function, pool: object, connection: Hashable) -> Any:
        if connection is not None:  # The pool ignores that.
            self.follow_socket(connection)  # It may have reconnected.
            self.check_in(weakref.ref(connection))
        return call(pool, connection)

    def follow_socket(self, connection: object) -> None:
        if (socket := _socket(connection)) is not None:
            self.openings.follow(socket)

    def snapshot(self, name: str) -> ConnectionPoolSnapshot:
        held: dict[Any, float] = self.holds.since.copy()
        for key in held:
            if key() is None:  # `reset` made the pool forget it, so it has no slot.
                self.check_in(key)
        return super().snapshot(name)


def _hook_acquire(call: Function) -> Function:
    """Not `tracker.acquire`, whose frame would be blamed for the warning that old arguments raise."""

    def get_connection(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (tracker := tracker_at(id(pool))) is None:
            return call(pool, *args, **kwargs)
        ticket = tracker.begin_wait()
        try:
            connection = call(pool, *args, **kwargs)
        except BaseException as error:
            tracker.give_up(ticket, error)
            raise
        tracker.check_out(ticket, weakref.ref(connection))
        return connection

    return get_connection


def _hook_acquire_async(call: Function) -> Function:
    async def get_connection(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (tracker := tracker_at(id(pool))) is None:
            return await call(pool, *args, **kwargs)
        ticket = tracker.begin_wait()
        try:
            connection = await call(pool, *args, **kwargs)
        except BaseException as error:
            tracker.give_up(ticket, error)
            raise
        tracker.check_out(ticket, weakref.ref(connection))
        return connection

    return get_connection


def _read_reply(
    tracker: _Tracker, parse: Function, client: Any, connection: Any, command: object, /, **options: Any
) -> Any:
    if isinstance(command, str) and command in _BLOCKING_COMMANDS:
        tracker.expect_to_last(weakref.ref(connection))
    return parse(client, connection, command, **options)


def _track(pool: Any) -> Trackers:
    from redis import asyncio, client, connection

    tracker = tracker_of(pool, _Tracker)
    # The async blocking pool's `release` calls its parent's.
    for kind in (connection.ConnectionPool, connection.BlockingConnectionPool, asyncio.ConnectionPool):
        intercept(kind, "release", _Tracker.release)
    for module, hook in ((connection, _hook_acquire), (asyncio, _hook_acquire_async)):
        patch(module.ConnectionPool, "get_connection", hook)
        patch(module.BlockingConnectionPool, "get_connection", hook)
    for module in (client, asyncio):
        intercept(module.Redis, "parse_response", _read_reply, tracked_by="connection_pool")
    for one in _free(pool):
        tracker.follow_socket(one)
    return [tracker]


def _track_client(client: Any) -> Trackers:
    if not any(kind.__name__ == "ConnectionPool" for kind in type(client.connection_pool).__mro__):
        raise UnsupportedPoolError("this Redis client's pool is not one of redis-py's")
    return _track(client.connection_pool)


INTEGRATION = Integration(
    pools=(
        PoolClass("redis.connection", "ConnectionPool", _track),
        PoolClass("redis.asyncio.connection", "ConnectionPool", _track),
        PoolClass("", "Redis", _track_client),
    ),
    waits={"redis.lock": "lock", "redis.asyncio.lock": "lock"},
)
