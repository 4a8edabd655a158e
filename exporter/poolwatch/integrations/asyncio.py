"""An event loop: its lag, and the executor behind to_thread and run_in_executor(None, ...)."""

import gc
import threading
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.tracking.discovery import track
from poolwatch.tracking.loops import LoopTracker
from poolwatch.tracking.tracker import tracker_of


def _default_executor(loop: Any) -> object:
    from concurrent.futures import ThreadPoolExecutor

    # uvloop hides the attribute, and replacing an executor that the application chose would change its behaviour.
    held = [loop._default_executor] if hasattr(loop, "_default_executor") else gc.get_referents(loop)
    executor = next((one for one in held if isinstance(one, ThreadPoolExecutor)), None)
    if executor is None:
        executor = ThreadPoolExecutor(thread_name_prefix="asyncio")  # What the loop would make on first use.
        loop.set_default_executor(executor)
    return executor


def _watch(loop: Any) -> Trackers:
    if loop.is_closed():
        raise UnsupportedPoolError("cannot watch an event loop that is closed")
    (tracker := tracker_of(loop, LoopTracker)).start_timer(loop)
    return [tracker, *track(_default_executor(loop))]


def loop_class(module: str, name: str) -> PoolClass:
    return PoolClass(
        module,
        name,
        _watch,
        lambda loop: "main" if threading.get_ident() == threading.main_thread().ident else None,
        discover=lambda loop: [tracker_of(loop, LoopTracker)],  # Its executor is found if it comes to make one.
    )


INTEGRATION = Integration(
    pools=(loop_class("asyncio.unix_events", "SelectorEventLoop"), PoolClass("", "BaseEventLoop", _watch))
)
