"""aiohttp's server. Importing this imports neither aiohttp nor asyncio."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from poolwatch.api.registries import books_for
from poolwatch.api.requests import Request
from poolwatch.instrument.books import Books

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

Handler = Callable[[Any], Awaitable[Any]]

# By the id of the request's writer, which its clones share. Storing it in the request would show in its items.
_RECORDING: dict[int, Request] = {}


def aiohttp_middleware(*, registry: "CollectorRegistry | None" = None) -> Callable[..., Awaitable[Any]]:
    """Returns a middleware that records each request, until the last of its body has been sent. Put it first."""
    from aiohttp import web

    books = books_for(registry)

    @web.middleware
    async def middleware(request: Any, handler: Handler) -> Any:
        if _RECORDING and (begun := _RECORDING.get(id(request.writer))):
            begun.books = books
        return await record(handler, books, request)

    return middleware


def _route(web_request: Any) -> str | None:
    match = web_request._match_info  # The public property raises before routing.
    resource = None if match is None else match.route.resource
    return None if resource is None else resource.canonical or "/"


async def record(handler: Handler, books: Books, web_request: Any) -> Any:
    key = id(web_request.writer)
    if key in _RECORDING or web_request.headers.get("Upgrade", "").lower() == "websocket":
        return await handler(web_request)
    request = _RECORDING[key] = Request(books, web_request.method)
    request.find_route = partial(_route, web_request)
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
        del _RECORDING[key]
    request.status = getattr(response, "status", 0)
    body = getattr(response, "body", None)
    if body is None or isinstance(body, bytes) or response.prepared:
        request.end()
    else:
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
