"""ASGI: FastAPI, Starlette, Django and others."""

from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import Any

from poolwatch.api.requests import KEY, Request
from poolwatch.instrument.books import Books
from poolwatch.middleware.routes import Carrier, Middleware

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Method = Callable[[Any, Carrier, Receive, Send], Awaitable[None]]

_BODIES = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")


def recording(call: Method, books_of: Callable[[Any], Books]) -> Method:
    """Wraps the method by which an application is called."""

    async def recorded(app: Any, scope: Carrier, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (KEY in scope and scope[KEY].is_open):
            return await call(app, scope, receive, send)
        request = scope[KEY] = Request(books_of(app), scope.get("method", ""))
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
            try:
                await send(message)
            except OSError:  # How a server says that the connection has closed.
                client_left = True
                raise
            if kind in _BODIES and not message.get("more_body"):
                request.end()  # Background tasks run after this, and are not the request's.

        try:
            await call(app, scope, noting_receive, noting_send)
        except BaseException as error:
            request.end(error, abandoned=client_left)
            raise
        if request.is_open:
            request.status = request.status if client_left else 0  # An unfinished response is no answer.
            request.end(abandoned=client_left)
        return None

    return recorded


class ASGIMiddleware(Middleware):
    """Records each HTTP request of `app`, until the last of its body has been sent."""

    __call__ = recording(Middleware._enter, attrgetter("_books"))
