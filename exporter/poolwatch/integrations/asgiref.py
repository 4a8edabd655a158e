"""asgiref gives each request a one-thread executor. Together they are one pool, with no limit.

Watched one by one, each would read as saturated, and its tracker would cost a quarter of a small request.
"""

from functools import cache
from types import FrameType

from poolwatch.hooks.integration import Integration, Name
from poolwatch.integrations.concurrent import thread_pool
from poolwatch.integrations.concurrent.tasks import FutureTracker
from poolwatch.tracking.executors import ExecutorState
from poolwatch.tracking.registry import process_registry
from poolwatch.tracking.tracker import tracker_of


@cache
def _shared_tracker() -> FutureTracker:
    thread_pool.install()
    tracker = FutureTracker(process_registry(), lambda _: ExecutorState(max_workers=None))
    process_registry().add(tracker, "asgiref")
    return tracker


def _name_made(pool: object, frame: FrameType) -> Name:
    if type(pool).__name__ != "ThreadPoolExecutor":
        return None
    if frame.f_code.co_name != "__call__":
        return "asgiref-shared"
    tracker_of(pool, lambda _: _shared_tracker())
    return False


INTEGRATION = Integration(name_made=_name_made)
