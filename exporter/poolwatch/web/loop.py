"""The endpoint's own event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class EndpointLoop(asyncio.SelectorEventLoop):
    """Makes `asyncio.to_thread` safe inside someone else's process.

    The default executor would be joined at exit, refuse work once the main thread ends, and be watched as one of the
    application's pools.
    """

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        future: Future[T] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(func(*args))
                except Exception as error:
                    future.set_exception(error)

        threading.Thread(target=run, name="poolwatch-web-call", daemon=True).start()
        return asyncio.wrap_future(future, loop=self)
