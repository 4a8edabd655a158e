"""Work that every viewer shares."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Shared(Generic[T]):
    """One run at a time, which outlives a viewer who hangs up, and whose result serves later ones for a while."""

    def __init__(self, produce: Callable[[], Coroutine[Any, Any, T]]) -> None:
        self._produce = produce
        self._task: asyncio.Task[T] | None = None
        self._started_at = 0.0
        self._last: tuple[float, T] | None = None

    async def get(self, max_age: float) -> T:
        """Starts a run only if none is under way, and the last began at least this long ago."""
        return await asyncio.shield(self._run(max_age))

    async def get_soon(self, max_age: float, patience: float) -> T | None:
        """If a run fails or outlasts the patience, the one before it will do, unless that is twice too old."""
        with suppress(Exception):
            return await asyncio.wait_for(self.get(max_age), patience)
        return self._last[1] if self._last and time.monotonic() - self._last[0] < 2 * max_age else None

    def _run(self, max_age: float) -> asyncio.Task[T]:
        now = time.monotonic()
        if self._task is None or (self._task.done() and now - self._started_at >= max_age):
            self._task, self._started_at = asyncio.create_task(self._produce()), now
            self._task.add_done_callback(self._remember)
        return self._task

    def _remember(self, task: asyncio.Task[T]) -> None:
        if not task.cancelled() and task.exception() is None:
            self._last = (time.monotonic(), task.result())
