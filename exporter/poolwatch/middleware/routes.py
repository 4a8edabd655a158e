"""Hooks by which each framework tells a request's route. They do nothing for a request that is not being recorded."""

import sys
from collections.abc import Callable, MutableMapping
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any

from poolwatch.api.registries import books_for
from poolwatch.api.requests import KEY, Request
from poolwatch.prefork.faults import tell_once

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

Carrier = MutableMapping[str, Any]  # A WSGI environ or an ASGI scope.

_MOUNTS = "poolwatch.mounts"


def _flask_route(flask_request: Any) -> str | None:
    rule = flask_request.url_rule
    return rule.rule if rule else None


def _follow_flask(module: Any) -> None:
    # Flask makes the adapter as a request begins, and matches with it later.
    create_url_adapter = module.Flask.create_url_adapter

    @wraps(create_url_adapter)
    def noting(app: Any, request: Any) -> Any:
        if request is not None and (recorded := request.environ.get(KEY)) and recorded.is_open:
            recorded.find_route = partial(_flask_route, request)
        return create_url_adapter(app, request)

    module.Flask.create_url_adapter = noting


def _django_route(match: Any) -> str:
    return "/" + str(match.route).removeprefix("^").removesuffix("$")


def _follow_django(module: Any) -> None:
    resolve_request = module.BaseHandler.resolve_request

    @wraps(resolve_request)
    def noting(handler: Any, request: Any) -> Any:
        match = resolve_request(handler, request)
        if recorded := getattr(request, "scope", request.META).get(KEY):
            recorded.find_route = partial(_django_route, match)
        return match

    module.BaseHandler.resolve_request = noting


def _starlette_route(scope: Carrier, mounts: str, mount: object) -> str | None:
    route = scope.get("route")
    if route is None or route is mount:
        return None
    # FastAPI keeps the prefix of an included router apart from the route.
    included = scope["fastapi"].get("effective_route_context") if "fastapi" in scope else None
    if included is not None and route in (included.original_route, included.starlette_route):
        route = included.starlette_route or included
    template = getattr(route, "path_format", None)  # A Host has none.
    return mounts + template if template else mounts or None


def _follow_starlette(module: Any) -> None:
    call = module.Router.__call__

    @wraps(call)
    async def noting(router: Any, scope: Carrier, receive: Any, send: Any) -> None:
        if recorded := scope.get(KEY):
            # Each mounted application has a router of its own, and a middleware may have copied the scope.
            mounts = ((_MOUNTS in scope and _starlette_route(scope, *scope[_MOUNTS])) or "").removesuffix("/{path}")
            scope[_MOUNTS] = mounts, scope.get("route")
            recorded.find_route = partial(_starlette_route, scope, *scope[_MOUNTS])
        await call(router, scope, receive, send)

    module.Router.__call__ = noting


FOLLOWERS: dict[str, Callable[[Any], None]] = {
    "flask.app": _follow_flask,
    "django.core.handlers.base": _follow_django,
    "starlette.routing": _follow_starlette,
}


@cache
def follow(module: str) -> None:
    try:
        FOLLOWERS[module](sys.modules[module])
    except AttributeError as error:
        tell_once(f"cannot tell routes in this version of {module}", error)


class Middleware:
    """What the ASGI and WSGI middleware share."""

    def __init__(
        self,
        app: Callable[..., Any],
        *,
        route: Callable[[Carrier], str | None] | None = None,
        registry: "CollectorRegistry | None" = None,
    ) -> None:
        """`route` gives the template for another framework. It may be called from any thread, at any stage."""
        self.app = app
        self._route = route
        self._books = books_for(registry)
        for module in FOLLOWERS.keys() & sys.modules.keys():
            follow(module)

    def _enter(self, carrier: Carrier, *arguments: Any) -> Any:
        # These settings hold even where `run`, or the same middleware further out, began the record.
        request: Request = carrier[KEY]
        request.books = self._books
        if self._route:
            request.find_own_route = partial(self._route, carrier)
        return self.app(carrier, *arguments)
