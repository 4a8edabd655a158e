"""Django's requests, and its connections.

It has no pool, but one connection to each alias for each thread. An alias is reported as a pool with no maximum, in
which a checkout is a transaction.
"""

import re
import sys
import weakref
from dataclasses import replace
from types import FrameType
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, Name, PoolClass, Trackers
from poolwatch.hooks.patching import Function, hide_frames, patch
from poolwatch.integrations.MySQLdb import remember_sessions
from poolwatch.model.application import ConnectionPoolSnapshot
from poolwatch.tracking import asgi, wsgi
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.default_names import chosen
from poolwatch.tracking.discovery import track
from poolwatch.tracking.requests import current, note_error

_REGEX_SYNTAX = re.compile(r"[(\[{\\*+?|]")


def _route(match: Any) -> str:
    route = str(match.route).removeprefix("^").removesuffix("$")
    return str(match.view_name) if _REGEX_SYNTAX.search(route) else f"/{route}"


def _hook_routing(call: Function) -> Function:
    def resolve_request(self: Any, request: Any) -> Any:
        try:
            match = call(self, request)
        except BaseException as error:
            hide_frames(error)
            raise
        if recorded := current("asgi", request.scope) if hasattr(request, "scope") else current("wsgi", request.META):
            recorded.route, recorded.protocol = _route(match), ""
        return match

    return resolve_request


def _hook_errors(call: Function) -> Function:
    def handle_uncaught_exception(request: Any, resolver: Any, exc_info: Any) -> Any:
        note_error(exc_info[1])
        return call(request, resolver, exc_info)

    return handle_uncaught_exception


def _follow_routes(module: Any) -> None:
    patch(sys.modules["django.core.handlers.exception"], "handle_uncaught_exception", _hook_errors)
    patch(module.BaseHandler, "resolve_request", _hook_routing, direct=True)


class _Connection:
    """One opening. Django's wrapper outlives many, and not every driver's connection takes a weak reference."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = weakref.ref(wrapper)

    def driver_connection(self) -> object:
        return getattr(self._wrapper(), "connection", None)

    def is_closed(self) -> bool:
        return self.driver_connection() is None


_LIBRARY = Library(
    state=lambda alias: PoolState(max_size=None, idle=None),
    is_closed=_Connection.is_closed,
    driver_connection=lambda alias, connection: connection.driver_connection(),
)


class _Alias(ConnectionTracker):
    def __init__(self) -> None:
        super().__init__(self, _LIBRARY)  # No object of Django's stands for an alias.

    def reset(self) -> None:
        super().reset()
        self._connections: weakref.WeakKeyDictionary[Any, _Connection] = weakref.WeakKeyDictionary()

    def connection(self, wrapper: Any) -> _Connection:
        """One from before `watch` counts as opened on its first use."""
        if (connection := self._connections.get(wrapper)) is None:
            connection = self._connections[wrapper] = _Connection(wrapper)
            self.openings.follow(connection)
        return connection

    def begin(self, wrapper: Any) -> None:
        if (connection := self.connection(wrapper)) not in self.holds.since:
            self.check_out(self.begin_wait(), connection)

    def end(self, wrapper: Any) -> None:
        self.check_in(self._connections.get(wrapper))

    def forget(self, wrapper: Any) -> None:
        self.check_in(self._connections.pop(wrapper, None))

    def snapshot(self, name: str) -> ConnectionPoolSnapshot:
        held: dict[Any, float] = self.holds.since.copy()
        for connection in filter(_Connection.is_closed, held):  # Collected in a transaction, after its thread ended.
            self.check_in(connection)
        pool = super().snapshot(name)
        return replace(pool, idle=max(pool.opened - pool.closed - pool.in_use, 0))


_ALIASES: dict[str, _Alias] = {}


def _hook_connect(call: Function) -> Function:
    def connect(wrapper: Any) -> Any:
        if (alias := _ALIASES.get(wrapper.alias)) is None:
            return call(wrapper)
        alias.forget(wrapper)
        ticket = alias.begin_wait()
        try:
            return call(wrapper)
        except BaseException as error:
            alias.give_up(ticket, error)
            raise
        finally:
            alias.give_up(ticket, None)
            if wrapper.connection is not None:
                alias.connection(wrapper)
                alias.end(wrapper)  # With autocommit off, the statements that set it up looked like a transaction.

    return connect


def _hook_statement(call: Function) -> Function:
    """Django makes this check before each statement. With autocommit off, the first one begins a transaction."""

    def validate_no_broken_transaction(wrapper: Any) -> None:
        call(wrapper)
        if (alias := _ALIASES.get(wrapper.alias)) is not None and wrapper.connection is not None:
            (alias.connection if wrapper.autocommit else alias.begin)(wrapper)

    return validate_no_broken_transaction


def _hook_atomic(call: Function) -> Function:
    """A `with` block is the best line to name.

    A decorated function, as each view is with ATOMIC_REQUESTS, is not on the stack yet: its first statement will tell.
    """
    from django.db.transaction import get_connection

    def __enter__(atomic: Any) -> None:
        call(atomic)
        wrapper, caller = get_connection(atomic.using), sys._getframe(2)
        is_outermost = len(wrapper.atomic_blocks) == 1 and wrapper.commit_on_exit
        if is_outermost and caller.f_globals.get("__name__") != "contextlib" and wrapper.alias in _ALIASES:
            _ALIASES[wrapper.alias].begin(wrapper)

    return __enter__


def _hook_ending(call: Function) -> Function:
    def commit_or_rollback(wrapper: Any) -> Any:
        try:
            return call(wrapper)
        finally:
            if not wrapper.in_atomic_block and (alias := _ALIASES.get(wrapper.alias)):  # Inside one, it is refused.
                alias.end(wrapper)

    return commit_or_rollback


def _hook_autocommit(call: Function) -> Function:
    def set_autocommit(wrapper: Any, *args: Any, **kwargs: Any) -> None:
        call(wrapper, *args, **kwargs)
        if wrapper.autocommit and (alias := _ALIASES.get(wrapper.alias)):  # On MySQL and SQLite, that commits.
            alias.end(wrapper)

    return set_autocommit


def _hook_close(call: Function) -> Function:
    def close(wrapper: Any) -> Any:
        try:
            return call(wrapper)
        finally:
            if (wrapper.connection is None or wrapper.closed_in_transaction) and wrapper.alias in _ALIASES:
                _ALIASES[wrapper.alias].forget(wrapper)

    return close


def _has_psycopg_pool(wrapper: Any) -> bool:
    return wrapper.vendor == "postgresql" and bool(wrapper.settings_dict.get("OPTIONS", {}).get("pool"))


def _track(wrapper: Any) -> Trackers:
    from django.db.backends.base.base import BaseDatabaseWrapper
    from django.db.transaction import Atomic

    if not hasattr(wrapper, "in_atomic_block"):  # The default cache has the same kind of proxy.
        raise UnsupportedPoolError("of Django's connections, only those to a database can be watched")
    if _has_psycopg_pool(wrapper):
        return track(wrapper.pool)
    if wrapper.alias not in _ALIASES:
        patch(BaseDatabaseWrapper, "close", _hook_close)
        patch(BaseDatabaseWrapper, "commit", _hook_ending)
        patch(BaseDatabaseWrapper, "rollback", _hook_ending)
        patch(BaseDatabaseWrapper, "set_autocommit", _hook_autocommit)
        patch(BaseDatabaseWrapper, "validate_no_broken_transaction", _hook_statement)
        patch(BaseDatabaseWrapper, "connect", _hook_connect)
        patch(Atomic, "__enter__", _hook_atomic)
        remember_sessions()
        _ALIASES.setdefault(wrapper.alias, _Alias())
    alias = _ALIASES[wrapper.alias]
    if wrapper.connection is not None:
        alias.connection(wrapper)
    return [alias]


def _alias_name(wrapper: Any) -> Name:
    from django.db.backends.base.base import NO_DB_ALIAS

    if wrapper.alias == NO_DB_ALIAS or _has_psycopg_pool(wrapper):  # `run` finds that pool when Django makes it.
        return False
    return f"django-{chosen(wrapper.alias) or '*'}"


def _name_made(pool: object, frame: FrameType) -> Name:
    # A cache makes its pool on first use, which is on a different line in each worker.
    return "django-cache" if frame.f_globals["__name__"].startswith("django.core.cache.") else None


INTEGRATION = Integration(
    pools=(
        PoolClass("django.db.backends.base.base", "BaseDatabaseWrapper", _track, _alias_name),
        PoolClass("", "ConnectionProxy", _track),
    ),
    on_import={
        # Not with the other hooks, since the first connection may be made inside this very call.
        "django.db.transaction": lambda module: patch(module.Atomic, "__enter__", _hook_atomic),
        "django.core.handlers.asgi": lambda module: asgi.record_all(module.ASGIHandler),
        "django.core.handlers.wsgi": lambda module: wsgi.record_all(module.WSGIHandler),
    },
    routes={"django.core.handlers.base": _follow_routes},
    name_made=_name_made,
)
