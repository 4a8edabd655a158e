"""Flask's requests."""

from functools import partial
from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, patch
from poolwatch.tracking import wsgi
from poolwatch.tracking.requests import current, note_error


def _route(flask_request: Any) -> str | None:
    rule = flask_request.url_rule
    return rule.rule if rule else None


def _hook_routing(call: Function) -> Function:
    # Flask makes the adapter as a request begins, and matches with it later.
    def create_url_adapter(self: Any, request: Any) -> Any:
        if request is not None and (recorded := current("wsgi", request.environ)):
            recorded.find_route, recorded.protocol = partial(_route, request), ""
        return call(self, request)

    return create_url_adapter


def _hook_errors(call: Function) -> Function:
    def handle_exception(self: Any, error: Exception) -> Any:
        note_error(error)
        return call(self, error)

    return handle_exception


def _follow(module: Any) -> None:
    patch(module.Flask, "create_url_adapter", _hook_routing, direct=True)
    patch(module.Flask, "handle_exception", _hook_errors)


INTEGRATION = Integration(
    on_import={"flask.app": lambda module: wsgi.record_all(module.Flask)},
    routes={"flask.app": _follow},
)
