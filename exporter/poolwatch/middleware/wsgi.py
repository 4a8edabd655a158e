"""WSGI: Flask, Django and others."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from poolwatch.api.requests import KEY, Request
from poolwatch.instrument.books import Books
from poolwatch.middleware.routes import Carrier, Middleware


class WSGIMiddleware(Middleware):
    """Records each request of `app`, until the last of its body has been sent."""

    def __call__(self, environ: Carrier, start_response: Callable[..., Any]) -> Iterable[bytes]:
        return record(self._enter, self._books, environ, start_response)


def record(
    app: Callable[..., Iterable[bytes]], books: Books, environ: Carrier, start_response: Callable[..., Any]
) -> Iterable[bytes]:
    if KEY in environ and environ[KEY].is_open:
        return app(environ, start_response)
    request = environ[KEY] = Request(books, environ.get("REQUEST_METHOD", ""))
    response = _Response(request, start_response)
    try:
        body = app(environ, response.start)
    except BaseException as error:
        request.end(error)
        raise
    if _is_complete(body, environ):
        request.end()
        return body
    response.body = body
    return response


def _is_complete(body: object, environ: Carrier) -> bool:
    """The application has no more work to do, and the server may want the very object: for sendfile, or its length."""
    if isinstance(body, list | tuple) or getattr(body, "streaming", None) is False:  # The last is Django's.
        return True
    file_wrapper = environ.get("wsgi.file_wrapper")
    return isinstance(body, file_wrapper) if isinstance(file_wrapper, type) else hasattr(body, "fileno")


class _Response:
    __slots__ = ("_headers", "_request", "_sent", "_start_response", "body")

    def __init__(self, request: Request, start_response: Callable[..., Any]) -> None:
        self._request = request
        self._start_response = start_response
        self._headers: Iterable[tuple[str, str]] = ()
        self._sent = 0
        self.body: Iterable[bytes] = ()

    def start(self, status: str, headers: Any, *args: Any, **kwargs: Any) -> Any:
        write = self._start_response(status, headers, *args, **kwargs)
        self._request.status = int(status[:3]) if status[:3].isdecimal() else 0
        self._headers = headers
        return write

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self.body:
                self._sent += len(chunk)
                yield chunk
        except GeneratorExit:
            self._stop()
            raise
        except BaseException as error:
            self._request.end(error)
            raise
        self._request.end()

    def _stop(self) -> None:
        if self._request.is_open:
            # A server may stop reading once it has the promised length.
            promised = [value for name, value in self._headers if name.lower() == "content-length"]
            self._request.end(abandoned=promised != [str(self._sent)])

    __del__ = _stop  # For a caller that neither reads nor closes it.

    def close(self) -> None:
        try:
            if hasattr(self.body, "close"):
                self.body.close()
        finally:
            self._stop()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.body, name)
