"""Starlette's requests."""

from functools import partial
from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, hide_frames, patch
from poolwatch.runtime.faults import tell_once
from poolwatch.tracking import asgi
from poolwatch.tracking.requests import current, note_error


def _hook_route(is_mount: bool, call: Function) -> Function:
    async def handle(self: Any, scope: asgi.Scope, receive: Any, send: Any) -> None:
        if recorded := current("asgi", scope):
            try:
                template = recorded.mounts + _template(self, scope)
                if is_mount:
                    recorded.mounts = template.removesuffix("/{path}")
                    # A mounted application with routes of its own may yet match none of them.
                    recorded.route = None if self.routes else template
                else:
                    recorded.route, recorded.protocol = template, ""
            except AttributeError as error:
                tell_once("cannot tell routes in this version of FastAPI or Starlette", error)
        try:
            await call(self, scope, receive, send)
        except BaseException as error:
            note_error(error)  # Starlette answers 500 before it lets the error out.
            hide_frames(error)
            raise

    return handle


def follow_route(kind: type, *, is_mount: bool = False) -> None:
    patch(kind, "handle", partial(_hook_route, is_mount), direct=True)


def _template(route: Any, scope: asgi.Scope) -> str:
    # FastAPI keeps the prefix of an included router apart from the route, even from one of Starlette's.
    included = scope["fastapi"].get("effective_route_context") if "fastapi" in scope else None
    if included is not None and included.original_route is route:
        route = included.starlette_route or included
    return str(route.path_format)


def _follow_routes(module: Any) -> None:
    follow_route(module.Route)
    follow_route(module.Mount, is_mount=True)


INTEGRATION = Integration(
    on_import={"starlette.applications": lambda module: asgi.record_all(module.Starlette)},
    routes={"starlette.routing": _follow_routes},
)
