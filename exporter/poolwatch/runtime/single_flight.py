"""A blocking call that many coroutines want at once."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from poolwatch.runtime.threads import Thread, new_lock

T = TypeVar("T")

# Whoever asks this soon after a call began shares its result. Anyone later waits for the next call.
JOIN_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class _Request(Generic[T]):
    future: asyncio.Future[T]
    made_at: float
    detail: bool


class SingleFlight(Generic[T]):
    """Runs one call at a time, on a thread of its own that starts with the first request.

    The call is told whether any of those who wait for it asked for detail.
    """

    def __init__(self, name: str, call: Callable[[bool], T], on_close: Callable[[], None] = lambda: None) -> None:
        self._name = name
        self._call = call
        self._on_close = on_close
        self._lock = new_lock()
        self._no_news = new_lock()  # Released to wake the thread. A Condition may have been made green.
        self._requests: list[_Request[T]] = []
        self._thread: Thread | None = None
        self._closed = False

    def request(self, *, detail: bool = False) -> asyncio.Future[T]:
        """Cancel the future to stop waiting. It is also cancelled if this closes first."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._lock:
            if self._closed:
                future.cancel()
                return future
            self._thread = self._thread or Thread(self._name, self._run)
            # Requests that gave up must not pile up behind a call that hangs.
            self._requests = [*self._wanted(), _Request(future, time.monotonic(), detail)]
            self._wake()
        return future

    def close(self) -> None:
        """Returns at once. The thread ends after the call in flight."""
        with self._lock:
            self._closed = True
            abandoned, self._requests = self._requests, []
            self._wake()
        for request in abandoned:
            _on_its_loop(request.future, request.future.cancel)

    def join(self, timeout: float) -> None:
        if self._thread:
            self._thread.join(timeout)

    def _wanted(self) -> list[_Request[T]]:
        return [request for request in self._requests if not request.future.done()]

    def _wake(self) -> None:
        if self._no_news.locked():
            self._no_news.release()

    def _run(self) -> None:
        while not self._closed:
            if wanted := self._wanted():
                self._call_and_answer(any(request.detail for request in wanted))
            else:
                self._no_news.acquire()
        self._on_close()

    def _call_and_answer(self, detail: bool) -> None:
        join_until = time.monotonic() + JOIN_SECONDS
        outcome = attempt(lambda: self._call(detail))
        with self._lock:
            waiting, self._requests = self._requests, []
            for request in waiting:
                if request.made_at <= join_until and request.detail <= detail:
                    answer(request.future, outcome)
                else:
                    self._requests.append(request)


def attempt(call: Callable[[], T]) -> T | Exception:
    try:
        return call()
    except Exception as error:
        return error


def answer(future: asyncio.Future[T], outcome: T | Exception) -> None:
    """Give a future its result or its error, from any thread."""

    def settle() -> None:
        if future.done():
            return
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

    _on_its_loop(future, settle)


def _on_its_loop(future: asyncio.Future[T], callback: Callable[[], object]) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
        future.get_loop().call_soon_threadsafe(callback)
