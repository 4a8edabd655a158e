"""Django's requests."""

from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, hide_frames, patch
from poolwatch.tracking import asgi, wsgi
from poolwatch.tracking.requests import current


def _hook_routing(call: Function) -> Function:
    def resolve_request(self: Any, request: Any) -> Any:
        try:
            match = call(self, request)
        except BaseException as error:
            hide_frames(error)
            raise
        if recorded := current("asgi", request.scope) if hasattr(request, "scope") else current("wsgi", request.META):
            recorded.route, recorded.protocol = "/" + str(match.route).removeprefix("^").removesuffix("$"), ""
        return match

    return resolve_request


def _follow_routes(module: Any) -> None:
    patch(module.BaseHandler, "resolve_request", _hook_routing, direct=True)


INTEGRATION = Integration(
    on_import={
        "django.core.handlers.asgi": lambda module: asgi.record_all(module.ASGIHandler),
        "django.core.handlers.wsgi": lambda module: wsgi.record_all(module.WSGIHandler),
    },
    routes={"django.core.handlers.base": _follow_routes},
)
