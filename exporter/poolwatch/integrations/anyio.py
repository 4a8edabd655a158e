"""AnyIO's thread limiter, behind which FastAPI and Starlette run everything that is not async.

The limiter never learns which thread runs a task or how it ends, so the hook is on the call that uses the limiter.
"""

from functools import partial
from math import isinf
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.hooks.patching import Function, patch, require
from poolwatch.tracking.counters import OK, outcome_of_task
from poolwatch.tracking.discovery import discover
from poolwatch.tracking.executors import ExecutorState, ExecutorTracker
from poolwatch.tracking.tasks import CallableTask
from poolwatch.tracking.tracker import tracker_at, tracker_of


def _outcome(error: BaseException) -> int:
    # Starlette raises to answer 404, which is no failure.
    status = getattr(error, "status_code", None)
    answered = isinstance(status, int) and status < 500
    return OK if answered else outcome_of_task(error)


def _hook_run_sync(discovers: bool, run_sync: Function) -> Function:
    async def run_watched(backend: Any, func: Function, args: tuple[Any, ...], *more: Any, **options: Any) -> Any:
        # The other parameters are read by type, since their names differ between versions.
        given = next((one for one in (*more, *options.values()) if hasattr(one, "total_tokens")), None)
        limiter = given or backend.current_default_thread_limiter()
        if discovers and not tracker_at(id(limiter)):  # A limiter may be a mere semaphore, until it is used so.
            discover(limiter, _track, lambda _: None if given else "anyio")
        if not (tracker := tracker_at(id(limiter))):
            return await run_sync(backend, func, args, *more, **options)
        task = CallableTask(tracker, partial(func, *args), _outcome)
        try:
            return await run_sync(backend, task, (), *more, **options)
        finally:
            task.cancel()

    return run_watched


def _install(backends: Any, *, discovers: bool) -> None:
    require(backends.AsyncIOBackend, "current_default_thread_limiter")
    patch(backends.AsyncIOBackend, "run_sync_in_worker_thread", partial(_hook_run_sync, discovers))


def _state(limiter: Any) -> ExecutorState:
    return ExecutorState(None if isinf(limiter.total_tokens) else limiter.total_tokens)


def _track(limiter: Any) -> Trackers:
    if type(limiter).__module__.endswith("_trio"):
        raise UnsupportedPoolError("AnyIO's limiter can be watched on asyncio, but not on Trio")
    from anyio._backends import _asyncio

    require(limiter, "__weakref__")
    _install(_asyncio, discovers=False)
    return [tracker_of(limiter, lambda one: ExecutorTracker(one, _state))]


INTEGRATION = Integration(
    pools=(PoolClass("", "CapacityLimiter", _track),),
    on_import={"anyio._backends._asyncio": partial(_install, discovers=True)},
)
