"""Middleware that records each request as an operation, named for its method and route template."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from poolwatch.api.registries import trackers_for
from poolwatch.hooks.imports import call_hooks
from poolwatch.hooks.index import integration_for
from poolwatch.tracking import asgi, wsgi
from poolwatch.tracking.requests import current

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

__all__ = ["ASGIMiddleware", "WSGIMiddleware", "aiohttp_middleware"]


def _route_hooks(module: str) -> list[Callable[[Any], object]]:
    integration = integration_for(module)
    return [integration.routes[module]] if integration and module in integration.routes else []


class _Middleware:
    _protocol: ClassVar[str]

    def __init__(
        self,
        app: Callable[..., Any],
        *,
        route: Callable[[Any], str | None] | None = None,
        registry: "CollectorRegistry | None" = None,
    ) -> None:
        """`route` gives the template for another framework. It may be called from any thread, at any stage."""
        self.app = app
        self._route = route
        self._registry = trackers_for(registry)
        for module in list(sys.modules):
            call_hooks(_route_hooks, module)

    def _enter(self, carrier: Any, *arguments: Any) -> Any:
        # These settings hold even where `run`, or the same middleware further out, began the record.
        if request := current(self._protocol, carrier):
            request.registry = self._registry
            if self._route:
                request.find_own_route = partial(self._route, carrier)
        return self.app(carrier, *arguments)


class ASGIMiddleware(_Middleware):
    """Records each HTTP request of `app`, until the last of its body has been sent."""

    _protocol = "asgi"
    __call__ = asgi.recording(_Middleware._enter, attrgetter("_registry"))


class WSGIMiddleware(_Middleware):
    """Records each request of `app`, until the last of its body has been sent."""

    _protocol = "wsgi"
    __call__ = wsgi.recording(_Middleware._enter, attrgetter("_registry"))


def aiohttp_middleware(*, registry: "CollectorRegistry | None" = None) -> Callable[..., Awaitable[Any]]:
    """Returns a middleware that records each request, until the last of its body has been sent. Put it first."""
    from poolwatch.integrations.aiohttp import middleware

    return middleware(trackers_for(registry))
