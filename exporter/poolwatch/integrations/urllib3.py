"""urllib3's pools. A PoolManager makes one for each host, and all of those are reported together, under its name.

A pool that blocks has `maxsize` slots, and loses one with each response that is not read to its end or released. One
that does not block has no maximum: it opens what it needs, and discards what it then has no room to keep.
"""

import sys
import threading
import weakref
from collections import Counter
from functools import cache
from types import FrameType
from typing import Any

from poolwatch.hooks.integration import Integration, Name, PoolClass, Trackers
from poolwatch.hooks.patching import Function, require
from poolwatch.model.application import ConnectionPoolSnapshot
from poolwatch.tracking.call_sites import Site, call_site, is_library
from poolwatch.tracking.connections import Library, PoolState
from poolwatch.tracking.in_flight import InFlight
from poolwatch.tracking.lasting import LastingTracker
from poolwatch.tracking.registry import process_registry
from poolwatch.tracking.tracker import intercept, tracker_at, tracker_of


class _Slot(weakref.ref[Any]):
    """A checkout. While its connection lives, it equals any other reference to that."""

    __slots__ = ("limit", "pool", "thread")
    limit: int | None
    pool: weakref.ref[Any]
    thread: int


class _Holds(InFlight):
    __slots__ = ()

    def slots(self) -> list[Any]:
        return list(self.since.copy())

    @property
    def full(self) -> bool:
        """One host's callers wait, however much room the other hosts have."""
        taken = Counter((slot.pool, slot.limit) for slot in self.slots() if slot.limit)
        return any(count >= limit for (_, limit), count in taken.items())


def _limit(pool: Any) -> int | None:
    queue = pool.pool  # None once it is closed.
    return queue.maxsize if pool.block and queue is not None else None


def _state(tracker: "_Tracker") -> PoolState:
    queues = tracker.queues()
    # A queue holds None for each connection that it has yet to make.
    idle = sum(getattr(one, "sock", None) is not None for _, free in queues for one in free)
    limits = [limit for limit, _ in queues if limit]
    max_size = sum(limits) if 0 < len(limits) == len(queues) else None
    return PoolState(max_size, idle, sum(limit - len(free) for limit, free in queues if limit), closed=not queues)


class _Tracker(LastingTracker):
    """Of a manager or a lone pool. It lasts as long as any of the pools, which a response may keep."""

    def __init__(self, owner: object) -> None:
        from urllib3.exceptions import EmptyPoolError

        self._owner = weakref.ref(owner)
        self._pools: dict[weakref.ref[Any], None] = {}
        library = Library(
            _state, "http", timeout_errors=(EmptyPoolError,), is_closed=lambda sock: getattr(sock, "_closed", False)
        )
        super().__init__(self, library)

    def reset(self) -> None:
        super().reset()
        self.holds: _Holds = _Holds()

    @property
    def finished(self) -> bool:
        return self._owner() is None and not self._live_pools()

    def _live_pools(self) -> list[Any]:
        for reference in self._pools.copy():
            if reference() is None:
                self._pools.pop(reference, None)
        return [pool for reference in self._pools.copy() if (pool := reference()) is not None]

    def queues(self) -> list[tuple[int | None, list[Any]]]:
        """The limit and the contents of each open pool. A queue's own methods would take its lock."""
        return [(_limit(pool), list(queue.queue)) for pool in self._live_pools() if (queue := pool.pool) is not None]

    def include(self, pool: Any) -> None:
        # A manager may be given any class of pool, and a pool any class of queue.
        is_readable = hasattr(getattr(pool, "pool", None), "queue") and hasattr(pool.pool, "maxsize")
        if is_readable and tracker_of(pool, lambda _: self) is self:
            self._pools[weakref.ref(pool)] = None
            self.holds.set_limit(_state(self).max_size)
            for connection in list(pool.pool.queue):
                self.follow_socket(connection)

    def follow_socket(self, connection: object) -> None:
        """A connection object outlives its socket, and opens another when it is next used."""
        if (sock := getattr(connection, "sock", None)) is not None:
            self.openings.follow(sock)

    def abandon(self, key: weakref.ref[Any], pool: Any) -> None:
        """The connection is closed and may never come back. Only a pool that blocks is the worse for it."""
        if pool is not None and _limit(pool):
            self.lasting.discard(key)
        else:
            self.check_in(key)

    def count_in_use(self, state: PoolState, held: int) -> int:
        return max(state.in_use or 0, held)  # Only a pool that blocks keeps count.

    def utilization(self, pool: ConnectionPoolSnapshot) -> float | None:
        return max((1 - len(free) / limit for limit, free in self.queues() if limit), default=None)

    def snapshot(self, name: str) -> ConnectionPoolSnapshot:
        for slot in self.holds.slots():
            if slot() is None:
                self.abandon(slot, slot.pool())
        return super().snapshot(name)


_BY_SITE: dict[Site, _Tracker] = {}


def _get(tracker: _Tracker, get: Function, pool: Any, timeout: float | None) -> Any:
    ticket = tracker.begin_wait()
    try:
        connection = get(pool, timeout)
    except BaseException as error:
        tracker.give_up(ticket, error)
        raise
    slot = _Slot(connection)
    slot.pool, slot.limit, slot.thread = weakref.ref(pool), _limit(pool), threading.get_ident()
    tracker.check_out(ticket, slot)
    tracker_of(connection, lambda _: tracker)
    return connection


def _put(tracker: _Tracker, put: Function, pool: Any, connection: Any) -> None:
    if connection is None:  # This thread's request failed, and it has closed the connection.
        thread = threading.get_ident()
        own = (slot for slot in reversed(tracker.holds.slots()) if slot.thread == thread and slot.pool() is pool)
        tracker.check_in(next((slot for slot in own if getattr(slot(), "sock", None) is None), None))
    else:
        tracker.check_in(weakref.ref(connection))
    was_open = getattr(connection, "sock", None) is not None
    put(pool, connection)
    if was_open and connection.sock is None and pool.pool is not None:
        tracker.openings.discarded.add()


def _connect(tracker: _Tracker, connect: Function, connection: Any) -> None:
    connect(connection)
    tracker.follow_socket(connection)


def _request(tracker: _Tracker, request: Function, pool: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    response = request(pool, connection, *args, **kwargs)
    tracker.expect_to_last(weakref.ref(connection))  # What remains is the body, which may be an endless stream.
    return response


def _close_response(tracker: _Tracker, close: Function, response: Any) -> None:
    """It also runs when a response is collected. It closes the connection, but does not give its slot back."""
    if response._connection is not None:
        tracker.abandon(weakref.ref(response._connection), response._pool)
    close(response)


def _new_pool(tracker: _Tracker, new_pool: Function, /, *args: Any, **kwargs: Any) -> Any:
    tracker.include(pool := new_pool(*args, **kwargs))
    return pool


def new_proxy_manager(tracker: _Tracker, get_manager: Function, /, *args: Any, **kwargs: Any) -> Any:
    """For `intercept`, where a client makes one more manager for each proxy."""
    manager = get_manager(*args, **kwargs)
    tracker_of(manager, lambda _: tracker)
    return manager


@cache
def _install() -> None:
    from urllib3 import HTTPConnectionPool, HTTPResponse, PoolManager, connection

    intercept(HTTPResponse, "close", _close_response, tracked_by="_pool")
    for kind in (connection.HTTPConnection, connection.HTTPSConnection):
        if "connect" in vars(kind):  # Without the ssl module, the second is a stub.
            intercept(kind, "connect", _connect)
    intercept(HTTPConnectionPool, "_put_conn", _put)
    intercept(HTTPConnectionPool, "_make_request", _request)
    intercept(HTTPConnectionPool, "_get_conn", _get)
    intercept(PoolManager, "_new_pool", _new_pool)


def _track_pool(pool: Any) -> Trackers:
    _install()
    tracker = tracker_of(pool, _Tracker)
    tracker.include(pool)
    return [tracker]


def track_manager(manager: Any) -> Trackers:
    require(manager.pools, "_container")
    _install()
    tracker = tracker_of(manager, _Tracker)
    for pool in manager.pools._container.copy().values():
        tracker.include(pool)
    return [tracker]


def _discover_manager(manager: Any) -> Trackers:
    """Each `requests.get` makes two managers, which nobody else can reach. Those of one line share a tracker."""
    frame: FrameType | None = sys._getframe()
    while frame and is_library(module := frame.f_globals.get("__name__", "")) and module != "requests.api":
        frame = frame.f_back
    if frame and module == "requests.api" and (site := call_site(frame)):
        if site not in _BY_SITE:
            _BY_SITE.setdefault(site, _Tracker(process_registry()))
        tracker_of(manager, lambda _: _BY_SITE[site])
    return track_manager(manager)


def _name_made(pool: object, frame: FrameType) -> Name:
    if frame.f_globals["__name__"] == "urllib3":  # The manager behind `urllib3.request`, which few programs use.
        return False
    if frame.f_code.co_name == "_new_pool":  # A manager that is watched reports its own pools.
        return False if tracker_at(id(frame.f_locals.get("self"))) else "urllib3"
    return None


INTEGRATION = Integration(
    pools=(
        PoolClass("urllib3.poolmanager", "PoolManager", track_manager, discover=_discover_manager),
        PoolClass("urllib3.connectionpool", "HTTPConnectionPool", _track_pool),
    ),
    name_made=_name_made,
)
