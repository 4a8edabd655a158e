"""Puts the middleware around every application of a framework that the program has imported."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from poolwatch.instrument.books import Books
from poolwatch.middleware import aiohttp, asgi, wsgi
from poolwatch.middleware.routes import FOLLOWERS, follow


def _around(protocol: Any, kind: Any, books: Books) -> None:
    kind.__call__ = wraps(kind.__call__)(protocol.recording(kind.__call__, lambda _: books))


def _around_aiohttp(kind: Any, books: Books) -> None:
    handle = kind._handle

    @wraps(handle)
    def recorded(app: Any, request: Any) -> Any:
        if type(getattr(request, "_loop", None)).__module__ == "poolwatch.web.loop":  # A scrape of `poolwatch.serve`.
            return handle(app, request)
        return aiohttp.record(handle.__get__(app), books, request)

    kind._handle = recorded


_APPLICATIONS: dict[str, tuple[str, Callable[[Any, Books], None]]] = {
    "aiohttp.web_app": ("Application", _around_aiohttp),
    "django.core.handlers.asgi": ("ASGIHandler", partial(_around, asgi)),
    "django.core.handlers.wsgi": ("WSGIHandler", partial(_around, wsgi)),
    "flask.app": ("Flask", partial(_around, wsgi)),
    "starlette.applications": ("Starlette", partial(_around, asgi)),
}


def record_requests(module: Any, books: Books) -> None:
    if module.__name__ in FOLLOWERS:
        follow(module.__name__)
    if module.__name__ in _APPLICATIONS:
        name, wrap = _APPLICATIONS[module.__name__]
        wrap(getattr(module, name), books)
