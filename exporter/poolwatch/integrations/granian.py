"""Granian's WSGI workers. Rust accepts, reads and queues each request, so Python sees one only as it starts.

Its ASGI and RSGI workers run an event loop, which has no slots.
"""

import sys
from types import FrameType
from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, hide_frames, patch
from poolwatch.runtime.faults import tell_once
from poolwatch.tracking.claims import claim_sockets
from poolwatch.tracking.counters import OK
from poolwatch.tracking.servers import outcome_of_request, track_server
from poolwatch.tracking.tracker import tracker_at


def _report(app: Any, frame: FrameType | None) -> None:
    """The worker's settings go straight to Rust. Only the function that starts it has them."""
    while frame and not frame.f_code.co_name.startswith("_spawn_wsgi"):
        frame = frame.f_back
    if not frame:
        return
    settings = frame.f_locals
    slots = None if "gevent" in frame.f_code.co_name else settings["blocking_threads"]
    # The app cannot be weakly referred to, but its logger is its own and lives as long.
    tracker = track_server(app._log, "granian", lambda _: slots)
    to_open, opened = settings["sock"]
    if opened:
        claim_sockets(tracker, [opened.get_fd()], "native")
    else:
        claim_sockets(tracker, [], "native", port=to_open.__getstate__()[1])


def _hook_app(construct: Function) -> Function:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        try:
            _report(self, sys._getframe(1))
        except Exception as error:
            tell_once("cannot watch Granian's worker", error)

    return __init__


def _hook_thread(call: Function) -> Function:
    def on_request(self: Any, proto: Any, scope: Any) -> Any:
        worker, outcome = (tracker := tracker_at(id(self._log))) and tracker.take(0.0), OK
        try:
            return call(self, proto, scope)
        except BaseException as error:
            outcome = outcome_of_request(error)
            hide_frames(error)
            raise
        finally:
            if worker:
                tracker.leave(worker, outcome)

    return on_request


def _hook_greenlet(call: Function) -> Function:
    def handle(self: Any, *args: Any) -> Any:
        worker = (tracker := tracker_at(id(self._log))) and tracker.take(0.0)
        try:
            return call(self, *args)  # It swallows the application's errors.
        finally:
            if worker:
                tracker.leave(worker, OK)

    return handle


def _hook_threading(module: Any) -> None:
    for name in ("on_request", "on_request_wlog"):
        patch(module.ThreadingWSGIApp, name, _hook_thread, direct=True)
    patch(module.ThreadingWSGIApp, "__init__", _hook_app)


def _hook_gevent(module: Any) -> None:
    for name in ("_handle", "_handle_wlog"):
        patch(module.GeventWSGIApp, name, _hook_greenlet)
    patch(module.GeventWSGIApp, "__init__", _hook_app)


INTEGRATION = Integration(
    on_import={"granian.wsgi._impl._threading": _hook_threading, "granian.wsgi._impl._gevent": _hook_gevent}
)
