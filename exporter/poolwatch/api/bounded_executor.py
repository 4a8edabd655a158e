"""poolwatch.BoundedExecutor"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, get_args

from poolwatch.api.watching import watch
from poolwatch.errors import ConfigError, QueueFullError
from poolwatch.integrations.concurrent import thread_pool
from poolwatch.integrations.concurrent.tasks import is_shutdown_refusal
from poolwatch.tracking.deadlocks import Stuck, waiting
from poolwatch.tracking.executors import ExecutorTracker

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

P = ParamSpec("P")
T = TypeVar("T")
WhenFull = Literal["raise", "block", "caller"]


@dataclass(frozen=True, slots=True)
class _WaitForRoom:
    tracker: ExecutorTracker
    max_queue: int

    def is_endless(self, stuck: Stuck) -> bool:
        return self.tracker in stuck.pools and len(self.tracker.queue.since) >= self.max_queue


class BoundedExecutor(ThreadPoolExecutor):
    """A watched ThreadPoolExecutor in which at most `max_queue` tasks wait for a worker.

    Beyond that, `submit` does as `when_full` says: "raise" QueueFullError, "block" until there is room, or run the
    task in the "caller". The first and the last count as rejections.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        *,
        name: str,
        max_queue: int,
        when_full: WhenFull = "raise",
        registry: "CollectorRegistry | None" = None,
    ) -> None:
        if type(max_queue) is not int or max_queue < 0:
            raise ConfigError(f"max_queue must be a whole number, 0 or more, not {max_queue!r}")
        if when_full not in get_args(WhenFull):
            raise ConfigError(f"when_full must be one of {', '.join(get_args(WhenFull))}, not {when_full!r}")
        super().__init__(max_workers, thread_name_prefix, initializer, initargs)
        self._max_queue = max_queue
        self._when_full = when_full
        # Each unfinished task holds a permit. Unlike a semaphore, this queue may be fed from a finalizer or a signal.
        self._returned_permits: SimpleQueue[None] = SimpleQueue()
        self._issued_permits = count()
        self._return_permit = partial(self._returned_permits.put, None)
        (self._tracker,) = thread_pool.track(self)
        self._tracker.capacity = max_queue
        self._tracker.on_finish = self._return_permit
        watch(self, name, registry=registry)

    def _take_permit(self) -> bool:
        if not self._returned_permits.empty():
            try:
                self._returned_permits.get_nowait()
            except Empty:
                pass
            else:
                return True
        return next(self._issued_permits) < self._max_workers + self._max_queue

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if not self._take_permit() and not self._shutdown:
            if self._when_full == "block":
                with waiting(_WaitForRoom(self._tracker, self._max_queue)):
                    self._returned_permits.get()
            else:
                self._tracker.rejected["full"].add()
                if self._when_full == "caller":
                    return _run_here(partial(fn, *args, **kwargs))
                raise QueueFullError(f"executor {self._tracker.name!r} is full: {self._max_queue} tasks are queued")
        try:
            return super().submit(fn, *args, **kwargs)
        except RuntimeError as error:
            if is_shutdown_refusal(error):
                self._return_permit()  # Wakes the next blocked caller, to be refused in turn.
            raise

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=cancel_futures)
        self._return_permit()
        if wait:
            super().shutdown()


def _run_here(call: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    try:
        future.set_result(call())
    except Exception as error:  # Not KeyboardInterrupt, which is meant for the caller.
        future.set_exception(error)
    return future
