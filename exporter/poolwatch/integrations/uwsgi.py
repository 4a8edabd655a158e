"""uWSGI, which embeds Python. It forks without Python's fork hooks, and calls the application from C.

Its `post_fork_hook` and `after_req_hook` belong to the program. But it imports its own module after each fork and
after loading applications, and every import reads `__spec__`. So that is the hook, until the first request.
"""

import _socket
import os
import sys
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.in_place import patch_in_place
from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, hide_frames
from poolwatch.runtime.faults import tell_once
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.claims import claim_sockets
from poolwatch.tracking.counters import CANCELLED, OK
from poolwatch.tracking.executors import Worker
from poolwatch.tracking.servers import ServerTracker, outcome_of_request, track_server, waited

_PYTHON = 0  # Among the `modifier1`s of uWSGI's languages.
_NONBLOCKING_STREAM = _socket.SOCK_STREAM | getattr(_socket, "SOCK_NONBLOCK", 0)  # Python then leaves the flags alone.


class _Body:
    """A response that is still being made holds its slot."""

    __slots__ = ("_body", "_tracker", "_worker")

    def __init__(self, body: Any, tracker: ServerTracker, worker: Worker) -> None:
        self._body, self._tracker = body, tracker
        self._worker: Worker | None = worker

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._body:  # noqa: UP028 (`yield from` would close it a second time)
                yield chunk
        except BaseException as error:
            self._end(outcome_of_request(error))
            hide_frames(error)
            raise
        self._end(OK)

    def _end(self, outcome: int = CANCELLED) -> None:
        if worker := self._worker:
            self._worker = None
            self._tracker.leave(worker, outcome)

    __del__ = _end

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        except BaseException as error:
            hide_frames(error)
            raise
        finally:
            self._end()


def _is_complete(body: object) -> bool:
    """uWSGI knows a file that it is to send by its identity. `streaming` is Django's."""
    return (
        isinstance(body, (list, tuple, bytes)) or getattr(body, "streaming", None) is False or hasattr(body, "fileno")
    )


def _waited(descriptor: int) -> float:
    connection = _socket.socket(_socket.AF_INET, _NONBLOCKING_STREAM, 0, descriptor)
    try:
        return waited(connection)
    finally:
        connection.detach()


def _function_of(app: Any) -> FunctionType:
    """What runs first when it is called."""
    while not isinstance(app, FunctionType):
        if isinstance(app, MethodType | partial):
            app = app.func if isinstance(app, partial) else app.__func__
        elif isinstance(call := type(app).__call__, FunctionType):
            app = call
        else:
            raise UnsupportedPoolError("its application is a class or is not written in Python; wrap it in a function")
    return app


class _Host:
    def __init__(self, uwsgi: Any) -> None:
        self._uwsgi, self._master = uwsgi, os.getpid()
        self._tracker: ServerTracker | None = None
        self._hooked: set[FunctionType] = set()
        # The master gets no thread. One that held the GIL at a fork from C would leave the worker without it for good.
        self._publish, PROCESS.on_first_tracker = PROCESS.on_first_tracker, None
        os.register_at_fork(after_in_child=self._start_publishing)
        uwsgi.__class__ = type("module", (ModuleType,), {"__spec__": property(self._on_import)})

    def _on_import(self, module: ModuleType) -> Any:
        if sys._getframe().f_back is None:  # It is uWSGI's import, and not the program's.
            try:
                self._catch_up()
            except Exception as error:
                tell_once("cannot watch uWSGI's requests", error)
        return vars(module)["__spec__"]

    def _catch_up(self) -> None:
        if PROCESS.file and PROCESS.file.pid != os.getpid():
            PROCESS.after_fork()
        if not self._uwsgi.has_threads:
            raise UnsupportedPoolError("start it with --enable-threads")
        if self._uwsgi.worker_id() or os.getpid() != self._master:  # The second is a mule or a spooler.
            self._start_publishing()
        if self._uwsgi.worker_id():
            self._hook_applications()

    def _start_publishing(self) -> None:
        publish, self._publish = self._publish, None
        if publish and PROCESS.registry:
            publish()
        elif publish:
            PROCESS.on_first_tracker = publish

    def _hook_applications(self) -> None:
        import ctypes

        uwsgi = self._uwsgi
        if "mount" in uwsgi.opt and {"lazy", "lazy-apps"} & uwsgi.opt.keys():
            raise UnsupportedPoolError("with --lazy-apps, name the application by --module or --wsgi-file, not --mount")
        apps = [app for app in uwsgi.workers()[uwsgi.worker_id() - 1]["apps"] if app["modifier1"] == _PYTHON]
        if len({app["interpreter"] for app in apps}) > 1:
            raise UnsupportedPoolError("start it with --single-interpreter")
        # It tells only their addresses, and keeps them alive.
        functions = {_function_of(ctypes.cast(app["callable"], ctypes.py_object).value) for app in apps}
        if functions and not self._tracker:
            self._tracker = track_server(self, "uwsgi", lambda _: int(uwsgi.cores))
            harakiri = uwsgi.opt.get("harakiri", 0)
            timeout = float(harakiri[-1] if isinstance(harakiri, list) else harakiri)
            claim_sockets(self._tracker, uwsgi.sockets, "backlog", timeout=timeout)
        for function in functions - self._hooked:
            self._hooked.add(function)
            patch_in_place(function, self._hook_application)

    def _hook_application(self, call: Function) -> Function:
        uwsgi, tracker = self._uwsgi, self._tracker
        assert tracker

        def application(*args: Any, **kwargs: Any) -> Any:
            if sys._getframe(1).f_back is not None:  # The program is calling it, and not uWSGI.
                return call(*args, **kwargs)
            if type(uwsgi) is not ModuleType:
                uwsgi.__class__ = ModuleType
            worker = tracker.take(_waited(uwsgi.connection_fd()))
            try:
                body = call(*args, **kwargs)
            except BaseException as error:
                tracker.leave(worker, outcome_of_request(error))
                raise
            if not _is_complete(body):
                return _Body(body, tracker, worker)
            tracker.leave(worker, OK)
            return body

        return application


INTEGRATION = Integration(on_import={"uwsgi": lambda module: hasattr(module, "worker_id") and _Host(module)})
