"""Recording the requests of a WSGI application."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from poolwatch.hooks.patching import hide_frames, patch
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.registry import Registry, process_registry
from poolwatch.tracking.requests import CURRENT, Request, current

Environ = dict[str, Any]
Headers = Iterable[tuple[str, str]]
Method = Callable[[Any, Environ, Callable[..., Any]], Iterable[bytes]]

_STATUSES = {str(code): code for code in range(100, 1000)}  # Quicker than int(), and never raises.


def recording(call: Method, registry_of: Callable[[Any], Registry]) -> Method:
    """Wraps the method by which an application is called."""

    def recorded(self: Any, environ: Environ, start_response: Callable[..., Any]) -> Iterable[bytes]:
        if CURRENT.get() is not None and current("wsgi", environ):
            return call(self, environ, start_response)
        request = Request(registry_of(self), environ.get("REQUEST_METHOD", ""), "wsgi", environ)
        headers: Headers = ()

        def noting_start(status: str, response_headers: Headers, *args: Any, **kwargs: Any) -> Any:
            nonlocal headers
            write = start_response(status, response_headers, *args, **kwargs)
            request.status, headers = _STATUSES.get(status[:3], 0), response_headers
            return write

        token = CURRENT.set(request)
        try:
            body = call(self, environ, noting_start)
        except BaseException as error:
            request.end(error)
            hide_frames(error)
            raise
        finally:
            CURRENT.reset(token)
        if _is_complete(body, environ):
            request.end()
            return body
        return (_SizedBody if hasattr(body, "__len__") else _Body)(body, request, lambda: headers)

    return recorded


def record_all(application_class: type) -> None:
    registry, PROCESS.records_requests = process_registry(), True
    patch(application_class, "__call__", lambda call: recording(call, lambda _: registry), direct=True)


def _is_complete(body: object, environ: Environ) -> bool:
    """The application has no more work to do, and the server may want the very object: for sendfile, or its length."""
    if isinstance(body, (list, tuple)) or getattr(body, "streaming", None) is False:  # The last is Django's.
        return True
    file_wrapper = environ.get("wsgi.file_wrapper")
    return isinstance(body, file_wrapper) if isinstance(file_wrapper, type) else hasattr(body, "fileno")


class _Body:
    __slots__ = ("_body", "_headers", "_request", "_sent")

    def __init__(self, body: Iterable[bytes], request: Request, headers: Callable[[], Headers]) -> None:
        self._body = body
        self._request = request
        self._headers = headers  # A generator may start its response only once it is read.
        self._sent = 0

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._body:
                if chunk and not self._sent:
                    self._request.answer()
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
            promised = [value for name, value in self._headers() if name.lower() == "content-length"]
            self._request.end(abandoned=promised != [str(self._sent)])

    __del__ = _stop  # For a caller that neither reads nor closes it.

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._stop()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)


class _SizedBody(_Body):
    """A server may ask for the number of chunks, to work out Content-Length when there is one."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self._body)  # type: ignore[arg-type]
