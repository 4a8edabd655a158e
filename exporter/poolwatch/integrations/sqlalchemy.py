"""SQLAlchemy's pools, sync and async. No event comes before a checkout or on a timeout, so none is used."""

import os
import weakref
from operator import attrgetter
from types import FrameType
from typing import Any

from poolwatch.hooks.integration import Integration, Name, PoolClass, Trackers
from poolwatch.hooks.patching import Function, hide_frames, patch, require
from poolwatch.integrations.MySQLdb import remember_sessions
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import chosen, plain
from poolwatch.tracking.tracker import intercept, tracker_at, tracker_of


class _Tracker(ConnectionTracker):
    """Engine.dispose() replaces its pool with pool.recreate(). One tracker follows a pool and all made from it so."""

    def __init__(self, pool: Any) -> None:
        self._pools = [weakref.ref(pool)]
        super().__init__(pool, _LIBRARY)
        self.pool = self._current
        state = _state(pool)
        for _ in range((state.idle or 0) + (state.in_use or 0)):
            self.openings.opened.add()

    def add(self, successor: Any) -> None:
        self._pools = [*(one for one in self._pools if one() is not None), weakref.ref(successor)]
        tracker_of(successor, lambda _: self)

    def _current(self) -> Any:
        """The newest that has connections, since a pool may be recreated and never used."""
        pools = [pool for one in reversed(self._pools) if (pool := one()) is not None]
        used = [pool for pool in pools if _is_queue(pool) and pool.checkedin() + pool.checkedout() > 0]
        return next(iter(used or pools), None)

    def count_in_use(self, state: PoolState, held: int) -> int:
        return max(state.in_use or 0, held)  # Some may be from an earlier pool.


def _is_queue(pool: Any) -> bool:
    return hasattr(pool, "checkedout")


def _state(pool: Any) -> PoolState:
    if not _is_queue(pool):
        return PoolState(max_size=None, idle=0 if type(pool).__name__ == "NullPool" else None)
    max_size = None if pool._max_overflow < 0 else pool.size() + pool._max_overflow
    return PoolState(max_size, idle=pool.checkedin(), in_use=max(pool.checkedout(), 0))


_LIBRARY = Library(
    state=_state,
    key_of=attrgetter("_connection_record"),
    is_closed=lambda record: record.dbapi_connection is None,
    driver_connection=lambda pool, record: record.driver_connection,
)


def _hook_connect(call: Function) -> Function:
    def connect(self: Any) -> Any:
        try:
            tracker = tracker_at(id(self))
            return call(self) if tracker is None else tracker.acquire(call, self)
        except BaseException as error:
            hide_frames(error)
            raise

    return connect


def _hook_return(call: Function) -> Function:
    def _return_conn(self: Any, record: Any) -> None:
        if (tracker := tracker_at(id(self))) is not None:
            tracker.check_in(record)
        call(self, record)

    return _return_conn


def _detach(tracker: _Tracker, detach: Function, connection: Any) -> None:
    tracker.check_in(connection._connection_record)
    detach(connection)


def _open(tracker: _Tracker, connect: Function, record: Any) -> None:
    try:
        connect(record)
    finally:
        if record.dbapi_connection is not None:  # Even if a listener then refuses it, it will be closed.
            tracker.openings.opened.add()
            tracker.openings.note_site(record)


def _close(tracker: _Tracker, close: Function, *args: Any, **kwargs: Any) -> None:
    tracker.openings.closed.add()
    close(*args, **kwargs)


def _recreate(tracker: _Tracker, recreate: Function, pool: Any) -> Any:
    tracker.add(successor := recreate(pool))
    return successor


def _track(pool: Any) -> Trackers:
    from sqlalchemy.pool import Pool, SingletonThreadPool, base

    remember_sessions()
    require(pool, *(["_max_overflow"] if _is_queue(pool) else []))
    intercept(base._ConnectionRecord, "_ConnectionRecord__connect", _open, tracked_by="_ConnectionRecord__pool")
    intercept(base._ConnectionFairy, "detach", _detach, tracked_by="_pool")
    intercept(Pool, "_close_connection", _close)
    intercept(next(kind for kind in type(pool).__mro__ if "recreate" in vars(kind)), "recreate", _recreate)
    patch(Pool, "_return_conn", _hook_return, direct=True)
    for kind in (Pool, SingletonThreadPool):
        patch(kind, "connect", _hook_connect, direct=True)
    return [tracker_of(pool, _Tracker)]


def _engine_name(engine: Any) -> Name:
    from sqlalchemy.pool import Pool

    if not isinstance(engine.pool, Pool):  # A test's mock.
        return False
    name = engine.url.database
    if name and engine.url.drivername.startswith("sqlite"):
        name = chosen(os.path.basename(name))
    return chosen(engine.pool.logging_name) or chosen(engine.logging_name) or plain(name)


def _name_made(pool: object, frame: FrameType) -> Name:
    # A pool that SQLAlchemy makes is an engine's, and takes its name from that.
    return False if _is_queue(pool) and frame.f_code.co_name in ("create_engine", "recreate") else None


INTEGRATION = Integration(
    pools=(
        PoolClass("sqlalchemy.engine.base", "Engine", lambda engine: _track(engine.pool), _engine_name),
        PoolClass("sqlalchemy.pool.impl", "QueuePool", _track, lambda pool: chosen(pool.logging_name)),
        PoolClass("", "AsyncEngine", lambda engine: _track(engine.pool)),
        PoolClass("", "Pool", _track),
    ),
    name_made=_name_made,
    wrappers=("flask_sqlalchemy", "pandas", "sqlmodel"),
)
