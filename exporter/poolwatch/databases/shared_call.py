"""A blocking call that many coroutines want at once."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

# Whoever asks this soon after a call began shares its result. Anyone later waits for the next call.
JOIN_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class _Request(Generic[T]):
    future: asyncio.Future[T]
    made_at: float
    detail: bool


class SharedCall(Generic[T]):
    """Runs one call at a time, on a daemon thread of its own that starts with the first request.

    The call is told whether any of those who wait for it asked for detail.
    """

    def __init__(self, name: str, call: Callable[[bool], T], on_close: Callable[[], None] = lambda: None) -> None:
        self._name = name
        self._call = call
        self._on_close = on_close
        self._changed = threading.Condition()
        self._requests: list[_Request[T]] = []
        self._thread: threading.Thread | None = None
        self._closed = False

    def request(self, *, detail: bool = False) -> asyncio.Future[T]:
        """Cancel the future to stop waiting. It is also cancelled if this closes first."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._changed:
            if self._closed:
                future.cancel()
                return future
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                thread.start()
                self._thread = thread
            # Requests that gave up must not pile up behind a call that hangs.
            self._requests = [request for request in self._requests if not request.future.done()]
            self._requests.append(_Request(future, time.monotonic(), detail))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Returns at once. The thread ends after the call in flight."""
        with self._changed:
            self._closed = True
            abandoned, self._requests = self._requests, []
            self._changed.notify()
        for request in abandoned:
            _on_its_loop(request.future, request.future.cancel)

    def join(self, timeout: float) -> None:
        if self._thread:
            self._thread.join(max(timeout, 0))

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._requests or self._closed)
                if self._closed:
                    break
                self._requests = [request for request in self._requests if not request.future.done()]
                if not self._requests:
                    continue
                detail = any(request.detail for request in self._requests)
            self._call_and_answer(detail)
        self._on_close()

    def _call_and_answer(self, detail: bool) -> None:
        join_until = time.monotonic() + JOIN_SECONDS
        outcome: T | Exception
        try:
            outcome = self._call(detail)
        except Exception as error:
            outcome = error
        with self._changed:
            waiting, self._requests = self._requests, []
            for request in waiting:
                if request.made_at <= join_until and request.detail <= detail:
                    _on_its_loop(request.future, _settle, request.future, outcome)
                else:
                    self._requests.append(request)


def _on_its_loop(future: asyncio.Future[T], callback: Callable[..., object], *arguments: object) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
        future.get_loop().call_soon_threadsafe(callback, *arguments)


def _settle(future: asyncio.Future[T], outcome: T | Exception) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
