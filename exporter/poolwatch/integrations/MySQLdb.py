"""mysqlclient's connections.

From 2.3 on, each method takes the connection's lock, and raises if another thread has it. So a connection that is stuck
in a query cannot be asked for its session, and that is remembered from when it was opened.
"""

import sys
import weakref
from contextlib import suppress
from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, patch
from poolwatch.model.application import ServerSession
from poolwatch.runtime.gil import has_gil
from poolwatch.tracking.descriptors import peer_of

_SESSIONS: weakref.WeakKeyDictionary[Any, ServerSession] = weakref.WeakKeyDictionary()


def _remember(connection: Any) -> None:
    with suppress(Exception):  # It is in use, or closed.
        _SESSIONS[connection] = ServerSession(peer_of(connection.fileno()), connection.thread_id())


def _hook_connect(call: Function) -> Function:
    def __init__(connection: Any, /, *args: Any, **kwargs: Any) -> None:
        call(connection, *args, **kwargs)
        _remember(connection)

    return __init__


def remember_sessions() -> None:
    """Of the connections that are opened from now on, if the program uses this driver."""
    if module := sys.modules.get("MySQLdb.connections"):
        patch(module.Connection, "__init__", _hook_connect)


def _session(connection: Any) -> ServerSession:
    remember_sessions()  # Without `run`, this may be the first sign of the driver.
    if has_gil():  # Without it, the owner could find the lock taken, and fail.
        _remember(connection)  # It may have reconnected.
    return _SESSIONS[connection]


INTEGRATION = Integration(on_import={"MySQLdb.connections": lambda _: remember_sessions()}, session=_session)
