"""Puts the middleware around every application of a framework that the program has imported."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from poolwatch.instrument.books import Books
from poolwatch.middleware import aiohttp, asgi, wsgi
from poolwatch.middleware.routes import FOLLOWERS, follow


def _around_wsgi(kind: Any, books: Books) -> None:
    call = kind.__call__

    @wraps(call)
    def recorded(app: Any, environ: Any, start_response: Any) -> Any:
        return wsgi.record(call.__get__(app), books, environ, start_response)

    kind.__call__ = recorded


def _around_asgi(kind: Any, books: Books) -> None:
    call = kind.__call__

    @wraps(call)
    async def recorded(app: Any, scope: Any, receive: Any, send: Any) -> None:
        await asgi.record(call.__get__(app), books, scope, receive, send)

    kind.__call__ = recorded


def _around_aiohttp(kind: Any, books: Books) -> None:
    handle = kind._handle
    running_loop = sys.modules["asyncio.events"].get_running_loop

    @wraps(handle)
    async def recorded(app: Any, request: Any) -> Any:
        if type(running_loop()).__module__ == "poolwatch.web.loop":  # A scrape of `poolwatch.serve`.
            return await handle(app, request)
        return await aiohttp.record(handle.__get__(app), books, request)

    kind._handle = recorded


_APPLICATIONS: dict[str, tuple[str, Callable[[Any, Books], None]]] = {
    "aiohttp.web_app": ("Application", _around_aiohttp),
    "django.core.handlers.asgi": ("ASGIHandler", _around_asgi),
    "django.core.handlers.wsgi": ("WSGIHandler", _around_wsgi),
    "flask.app": ("Flask", _around_wsgi),
    "starlette.applications": ("Starlette", _around_asgi),
}


def record_requests(module: Any, books: Books) -> None:
    if module.__name__ in FOLLOWERS:
        follow(module.__name__)
    if module.__name__ in _APPLICATIONS:
        name, wrap = _APPLICATIONS[module.__name__]
        wrap(getattr(module, name), books)
