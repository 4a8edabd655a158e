"""aiohttp: the client's connector, and the server's requests."""

from collections.abc import Awaitable, Callable
from functools import partial
from operator import attrgetter
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, patch, require
from poolwatch.runtime.process import PROCESS
from poolwatch.runtime.threads import on_own_thread
from poolwatch.tracking.connections import ConnectionTracker, Library, PoolState
from poolwatch.tracking.registry import Registry, process_registry
from poolwatch.tracking.requests import CURRENT, Request, current
from poolwatch.tracking.tracker import intercept, tracker_of

Handler = Callable[[Any], Awaitable[Any]]


def _state(connector: Any) -> PoolState:
    idle, in_use = sum(map(len, connector._conns.copy().values())), 0 if connector.closed else len(connector._acquired)
    return PoolState(connector.limit or None, idle, in_use, connector.closed)


_LIBRARY = Library(
    _state, "http", key_of=attrgetter("protocol"), is_closed=lambda protocol: not protocol.is_connected()
)


async def _connect(tracker: ConnectionTracker, connect: Function, *args: Any, **kwargs: Any) -> Any:
    connection = await tracker.acquire_async(connect, *args, **kwargs)
    tracker.openings.follow(connection.protocol)
    return connection


def _release(
    tracker: ConnectionTracker, release: Function, connector: Any, key: Any, protocol: Any, **rest: Any
) -> Any:
    tracker.check_in(protocol)
    return release(connector, key, protocol, **rest)


def _track(connector: Any) -> Trackers:
    """Its own tracing would not do, since that gives no end to a wait that times out."""
    from aiohttp import BaseConnector

    if connector is None:
        raise UnsupportedPoolError("cannot watch an aiohttp session that is closed")
    require(connector, "_conns", "_acquired")
    intercept(BaseConnector, "_release", _release)
    intercept(BaseConnector, "connect", _connect)
    return [tracker_of(connector, _LIBRARY.tracker)]


def _route(web_request: Any) -> str | None:
    match = web_request._match_info  # The public property raises before routing.
    resource = None if match is None else match.route.resource
    return None if resource is None else resource.canonical or "/"


async def _record(handler: Handler, registry: Registry, web_request: Any) -> Any:
    if web_request.headers.get("Upgrade", "").lower() == "websocket":
        return await handler(web_request)
    outer, request = CURRENT.get(), Request(registry, web_request.method, "", web_request.writer)  # Clones share it.
    request.find_route = partial(_route, web_request)
    CURRENT.set(request)
    try:
        response = await handler(web_request)
    except BaseException as error:
        if getattr(error, "__http_exception__", False):  # Raising is how a handler redirects or answers 404.
            request.status = getattr(error, "status", 0)
            request.end()
        else:
            request.end(error, abandoned=isinstance(error, ConnectionError) and _client_left(web_request))
        raise
    finally:
        CURRENT.set(outer)
    request.status = getattr(response, "status", 0)
    body = getattr(response, "body", None)
    if body is None or isinstance(body, bytes) or response.prepared:
        request.end()
    else:
        request.answer()
        _end_with_task(request, response)
    return response


def _client_left(web_request: Any) -> bool:
    return web_request.transport is None or web_request.transport.is_closing()


def _end_with_task(request: Request, response: Any) -> None:
    """A body such as an async generator is sent after every middleware has returned, by the request's own task."""
    import asyncio

    def end(task: asyncio.Task[Any]) -> None:
        error = None if task.cancelled() else task.exception()
        request.end(error, abandoned=error is None and not response._eof_sent)

    if task := asyncio.current_task():
        task.add_done_callback(end)


def _hook_write(call: Function) -> Function:
    def write(self: Any, data: Any) -> Any:
        if request := CURRENT.get():
            request.answer()
        return call(self, data)

    return write


def _follow_streams() -> None:
    from aiohttp.web_response import StreamResponse

    patch(StreamResponse, "write", _hook_write)


def middleware(registry: Registry) -> Callable[..., Awaitable[Any]]:
    from aiohttp import web

    _follow_streams()

    @web.middleware
    async def recording(request: Any, handler: Handler) -> Any:
        if begun := current("aiohttp", request.writer):
            begun.registry = registry
            return await handler(request)
        return await _record(handler, registry, request)

    return recording


def _record_requests(module: Any) -> None:
    def hook(handle: Function) -> Function:
        def recorded(self: Any, request: Any) -> Any:
            if on_own_thread():  # A scrape of `poolwatch.serve`.
                return handle(self, request)
            return _record(partial(handle, self), process_registry(), request)

        return recorded

    PROCESS.records_requests = True
    _follow_streams()
    patch(module.Application, "_handle", hook)


INTEGRATION = Integration(
    pools=(
        PoolClass("aiohttp.connector", "BaseConnector", _track),
        PoolClass("", "ClientSession", lambda session: _track(session.connector)),
    ),
    on_import={"aiohttp.web_app": _record_requests},
)
