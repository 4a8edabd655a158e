"""Hooks by which each framework tells a request's route. They do nothing for a request that is not being recorded."""

import sys
from collections.abc import Callable, MutableMapping
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any

from poolwatch.api.registries import books_for
from poolwatch.api.requests import KEY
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


def _follow_django(module: Any) -> None:
    resolve_request = module.BaseHandler.resolve_request

    @wraps(resolve_request)
    def noting(handler: Any, request: Any) -> Any:
        match = resolve_request(handler, request)
        if recorded := getattr(request, "scope", request.META).get(KEY):
            recorded.route = "/" + str(match.route).removeprefix("^").removesuffix("$")
        return match

    module.BaseHandler.resolve_request = noting


def _starlette_template(route: Any, scope: Carrier) -> str:
    # FastAPI keeps the prefix of an included router apart from the route.
    included = scope["fastapi"].get("effective_route_context") if "fastapi" in scope else None
    if included is not None and included.original_route is route:
        route = included.starlette_route or included
    template: str = scope.get(_MOUNTS, "") + route.path_format
    return template


def _follow_starlette_route(kind: Any, *, is_mount: bool = False) -> None:
    handle = kind.handle

    @wraps(handle)
    def noting(route: Any, scope: Carrier, receive: Any, send: Any) -> Any:
        if recorded := scope.get(KEY):
            try:
                template = _starlette_template(route, scope)
                if is_mount:
                    scope[_MOUNTS] = template.removesuffix("/{path}")
                # A mounted application with routes of its own may yet match none of them.
                recorded.route = None if is_mount and route.routes else template
            except AttributeError as error:
                tell_once("cannot tell routes in this version of FastAPI or Starlette", error)
        return handle(route, scope, receive, send)

    kind.handle = noting


def _follow_starlette(module: Any) -> None:
    _follow_starlette_route(module.Route)
    _follow_starlette_route(module.Mount, is_mount=True)


def _follow_fastapi(module: Any) -> None:
    if "handle" in vars(module.APIRoute):  # Otherwise it has Starlette's.
        _follow_starlette_route(module.APIRoute)


FOLLOWERS: dict[str, Callable[[Any], None]] = {
    "flask.app": _follow_flask,
    "django.core.handlers.base": _follow_django,
    "starlette.routing": _follow_starlette,
    "fastapi.routing": _follow_fastapi,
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
        if request := carrier.get(KEY):
            request.books = self._books
            if self._route:
                request.find_own_route = partial(self._route, carrier)
        return self.app(carrier, *arguments)
