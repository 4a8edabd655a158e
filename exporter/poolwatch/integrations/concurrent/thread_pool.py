"""ThreadPoolExecutor."""

import gc
import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

from poolwatch.hooks.patching import require
from poolwatch.integrations.concurrent import tasks
from poolwatch.integrations.concurrent.tasks import FutureTracker
from poolwatch.runtime import live_frames
from poolwatch.runtime.gil import has_gil
from poolwatch.tracking.executors import ExecutorState
from poolwatch.tracking.tracker import tracker_at, tracker_of


def _has_a_way_of_its_own(kind: Any) -> bool:
    """Whether a subclass's `submit` neither passes a task on nor makes a work item, as gevent's does not."""
    code = getattr(inspect.unwrap(kind.submit), "__code__", None)
    return code is not None and not {"submit", "_WorkItem"} & {*code.co_names, *code.co_freevars}


def _state(bypassed: bool, earlier_threads: int, executor: Any) -> ExecutorState:
    closed, threads = bool(executor._shutdown or executor._broken), len(executor._threads)
    queued = 0 if closed else tasks.queue_length(executor._work_queue)  # Shutting down queues markers.
    return ExecutorState(executor._max_workers, threads, closed, queued, bypassed or threads > earlier_threads)


def _earlier_items(executor: Any, item_class: Any) -> Iterator[Any]:
    """The queue first, so that an item that moves from it to a worker meanwhile is still found."""
    queue = executor._work_queue
    # Taking them out and putting them back could reorder them. SimpleQueue holds them directly or in one list.
    for held in [list(queue.queue)] if hasattr(queue, "queue") else gc.get_referents(queue):
        yield from (item for item in (held[:] if isinstance(held, list) else [held]) if isinstance(item, item_class))
    tops = live_frames.tops() if executor._threads and has_gil() else {}
    for ident in tops.keys() & {worker.ident for worker in executor._threads}:
        for frame in live_frames.callers(tops[ident]):
            if frame.f_code is item_class.run.__code__ and (item := live_frames.self_of(frame)):
                yield item


def install() -> Any:
    """Returns the class of work items."""
    from concurrent.futures import thread

    tasks.install(thread.ThreadPoolExecutor, thread._WorkItem)
    return thread._WorkItem


def _new_tracker(executor: Any) -> FutureTracker:
    return FutureTracker(executor, partial(_state, _has_a_way_of_its_own(type(executor)), len(executor._threads)))


def track(executor: Any) -> list[FutureTracker]:
    if tracker := tracker_at(id(executor)):
        return [tracker]
    require(executor, "_work_queue", "_shutdown_lock", "_max_workers", "_threads", "_shutdown", "_broken")
    item_class = install()
    with executor._shutdown_lock:  # No task is submitted meanwhile.
        tracker = tracker_of(executor, _new_tracker)
        for item in list(_earlier_items(executor, item_class)):
            tasks.adopt(item, tracker)
    return [tracker]
