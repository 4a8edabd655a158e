"""An asyncio or uvloop event loop: its lag, and the executor behind to_thread and run_in_executor(None, ...)."""

import gc
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.adapters import Ledgers, thread_pool
from poolwatch.instrument.hooking import once
from poolwatch.instrument.loop_ledger import LoopLedger

_hook = once(LoopLedger)


def _default_executor(loop: Any) -> ThreadPoolExecutor:
    # uvloop hides the attribute, and replacing an executor that the application chose would change its behaviour.
    held = [loop._default_executor] if hasattr(loop, "_default_executor") else gc.get_referents(loop)
    executor = next((one for one in held if isinstance(one, ThreadPoolExecutor)), None)
    if executor is None:
        executor = ThreadPoolExecutor(thread_name_prefix="asyncio")  # What the loop would make on first use.
        loop.set_default_executor(executor)
    return executor


def attach(loop: Any) -> Ledgers:
    if loop.is_closed():
        raise UnsupportedPoolError("cannot watch an event loop that is closed")
    return [_hook(loop), *thread_pool.attach(_default_executor(loop))]
