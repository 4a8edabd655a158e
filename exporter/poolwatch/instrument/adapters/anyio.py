"""AnyIO's thread limiter, behind which FastAPI and Starlette run everything that is not async.

The limiter never learns which thread runs a task or how it ends, so the hook is on the call that uses the limiter.
"""

from collections.abc import Callable
from functools import cache, partial
from math import isinf
from typing import Any

from anyio._backends._asyncio import AsyncIOBackend

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.adapters import Ledgers
from poolwatch.instrument.executor_ledger import ExecutorLedger, Staffing
from poolwatch.instrument.hooking import ledger_of, once, require
from poolwatch.instrument.tallies import OK, outcome_of
from poolwatch.instrument.tasks import CallableTask


def _outcome(error: BaseException) -> int:
    # Starlette raises to answer 404, and to end a streamed body. Neither is a failure.
    status = getattr(error, "status_code", None)
    answered = isinstance(status, int) and status < 500
    return OK if answered or type(error).__name__ == "_StopIteration" else outcome_of(error)


@cache
def _hook_backend() -> None:
    require(AsyncIOBackend, "run_sync_in_worker_thread", "current_default_thread_limiter")
    run_sync: Any = AsyncIOBackend.run_sync_in_worker_thread

    async def run_watched(func: Callable[..., Any], args: tuple[Any, ...], *more: Any, **options: Any) -> Any:
        # The other parameters pass through unread, since their names differ between versions.
        ledger = ledger_of(options.get("limiter") or AsyncIOBackend.current_default_thread_limiter())
        if ledger is None:
            return await run_sync(func, args, *more, **options)
        task = CallableTask(ledger, partial(func, *args), _outcome)
        try:
            return await run_sync(task, (), *more, **options)
        finally:
            task.cancel()

    AsyncIOBackend.run_sync_in_worker_thread = staticmethod(run_watched)  # type: ignore[method-assign]


@once
def _hook(limiter: Any) -> ExecutorLedger:
    if type(limiter).__module__.endswith("_trio"):
        raise UnsupportedPoolError("AnyIO's limiter can be watched on asyncio, but not on Trio")
    require(limiter, "__weakref__")
    _hook_backend()
    return ExecutorLedger(limiter, lambda one: Staffing(None if isinf(one.total_tokens) else one.total_tokens))


def attach(limiter: Any) -> Ledgers:
    return [_hook(limiter)]
