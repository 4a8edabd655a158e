"""Recording the requests of an ASGI application."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from poolwatch.hooks.patching import hide_frames, patch
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.registry import Registry, process_registry
from poolwatch.tracking.requests import CURRENT, Request, current

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Method = Callable[[Any, Scope, Receive, Send], Awaitable[None]]

_BODIES = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")
_EVENTS, _TEXT_EVENTS = ((b"content-type", b"text/event-stream" + end) for end in (b"", b"; charset=utf-8"))


def recording(call: Method, registry_of: Callable[[Any], Registry]) -> Method:
    """Wraps the method by which an application is called."""

    async def recorded(self: Any, scope: Scope, receive: Receive, send: Send) -> None:
        outer = CURRENT.get()
        if scope["type"] != "http" or (outer is not None and current("asgi", scope)):
            return await call(self, scope, receive, send)
        request = Request(registry_of(self), scope.get("method", ""), "asgi", scope)
        client_left = False

        async def noting_receive() -> Any:
            nonlocal client_left
            message = await receive()
            if message["type"] == "http.disconnect":
                client_left = True
            return message

        async def noting_send(message: Any) -> None:
            nonlocal client_left
            kind = message["type"]
            if kind == "http.response.start":
                request.status = message["status"]
                if type(headers := message.get("headers")) is list and (_EVENTS in headers or _TEXT_EVENTS in headers):
                    request.answer()  # Its first event may be hours away.
            try:
                await send(message)
            except OSError:  # How a server says that the connection has closed.
                client_left = True
                raise
            if kind in _BODIES:
                if not message.get("more_body"):
                    request.end()  # Background tasks run after this, and are not the request's.
                else:
                    request.answer()

        CURRENT.set(request)
        try:
            await call(self, scope, noting_receive, noting_send)
        except BaseException as error:
            request.end(error, abandoned=client_left)
            hide_frames(error)
            raise
        finally:
            CURRENT.set(outer)  # Not reset(), which raises if the collector closes this from another context.
        if request.is_open:
            request.status = request.status if client_left else 0  # An unfinished response is no answer.
            request.end(abandoned=client_left)
        return None

    return recorded


def record_all(application_class: type) -> None:
    registry, PROCESS.records_requests = process_registry(), True
    patch(application_class, "__call__", lambda call: recording(call, lambda _: registry), direct=True)
