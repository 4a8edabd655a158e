"""The endpoint's own event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from poolwatch.runtime.single_flight import answer, attempt
from poolwatch.runtime.threads import Thread

T = TypeVar("T")


class EndpointLoop(asyncio.SelectorEventLoop):
    """Makes `asyncio.to_thread` safe inside someone else's process.

    The default executor would be joined at exit, refuse work once the main thread ends, and be green under gevent.
    """

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        future: asyncio.Future[T] = self.create_future()
        Thread("poolwatch-web-call", lambda: answer(future, attempt(lambda: func(*args))))
        return future
