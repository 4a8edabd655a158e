"""ASGI: FastAPI, Starlette, Django and others."""

from collections.abc import Awaitable, Callable
from typing import Any

from poolwatch.api.requests import KEY, Request
from poolwatch.instrument.books import Books
from poolwatch.middleware.routes import Carrier, Middleware

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

_BODIES = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")


class ASGIMiddleware(Middleware):
    """Records each HTTP request of `app`, until the last of its body has been sent."""

    async def __call__(self, scope: Carrier, receive: Receive, send: Send) -> None:
        await record(self._enter if scope["type"] == "http" else self.app, self._books, scope, receive, send)


async def record(
    app: Callable[..., Awaitable[None]], books: Books, scope: Carrier, receive: Receive, send: Send
) -> None:
    if scope["type"] != "http" or (KEY in scope and scope[KEY].is_open):
        return await app(scope, receive, send)
    request = scope[KEY] = Request(books, scope.get("method", ""))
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
        await app(scope, noting_receive, noting_send)
    except BaseException as error:
        request.end(error, abandoned=client_left)
        raise
    if request.is_open:
        request.status = request.status if client_left else 0  # An unfinished response is no answer.
        request.end(abandoned=client_left)
    return None
