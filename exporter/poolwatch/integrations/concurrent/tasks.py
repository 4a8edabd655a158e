"""Follows each task from the making of its work item, through the changes of its future.

The executor, its queue, the item, the callable and the future all stay as they were. So a subclass that brings its
own queue or its own `submit` works as before, and is still counted. The tracker is written before the future is, so
whoever sees a result also sees it counted.
"""

import queue
import threading
import weakref
from collections.abc import Hashable
from functools import cache
from sys import _getframe
from time import monotonic
from typing import Any

from poolwatch.hooks.patching import Function, hide_frames, patch, require
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.counters import CANCELLED, OK, class_name, outcome_of_task
from poolwatch.tracking.executors import ExecutorTracker
from poolwatch.tracking.tracker import tracker_at

_TASKS, _WORKERS = PROCESS.futures, PROCESS.workers


class FutureTracker(ExecutorTracker):
    """A task's key is its future."""

    def dequeued(self, future: Hashable) -> None:
        """A worker has taken it, and this is that worker's thread."""
        self.running.serve(self.queue, future, future, monotonic())
        _WORKERS[threading.get_ident()] = (self, future)

    def settled_elsewhere(self, future: Hashable, outcome: int) -> None:
        """A thread that does not run it has ended its future. If a worker runs it, that one is still busy."""
        if future in self.queue.since:
            self.finish(future, outcome)


class _Task(weakref.ref[Any]):
    """Refers to the work item, to notice one that is dropped unrun, as by a queue that sheds its oldest."""

    __slots__ = ("future", "tracker")
    future: Any
    tracker: FutureTracker


def _dropped(task: _Task, tasks: dict[Any, Any] = _TASKS) -> None:
    if tasks.pop(task.future, None) is not None:
        if task.future not in task.tracker.running.since:
            task.tracker.discarded.add()
        task.tracker.finish(task.future, CANCELLED)


def follow(item: Any, tracker: FutureTracker, adopted: bool = False) -> None:
    task = _TASKS[item.future] = _Task(item, _dropped)
    task.future, task.tracker = item.future, tracker
    tracker.accept(item.future, adopted)


def forget(future: Hashable) -> None:
    _TASKS.pop(future, None)


def adopt(item: Any, tracker: FutureTracker, *, may_be_running: bool = True) -> None:
    """Count a task from before `watch`, which a worker may be taking or ending right now. Its ages count from now."""

    def settle(future: Any) -> None:
        if future in tracker.running.since:
            forget(future)
        tracker.finish(future, CANCELLED if future.cancelled() else outcome_of_task(future.exception()))

    if (future := item.future) not in _TASKS:
        follow(item, tracker, adopted=True)
        if future.running() and may_be_running:
            tracker.start(future, monotonic())
        future.add_done_callback(settle)


def queue_length(held: Any) -> int:
    # queue.Queue's own qsize() takes a lock, which may be a green one.
    return len(held.queue) if hasattr(held, "queue") else int(held.qsize())


def is_shutdown_refusal(error: BaseException) -> bool:
    from concurrent.futures import BrokenExecutor

    # Not "can't start new thread", which comes after the task has been queued.
    return isinstance(error, BrokenExecutor) or (type(error) is RuntimeError and "cannot schedule new" in str(error))


def _hook_item(construct: Function) -> Function:
    def __init__(item: Any, *args: Any, **kwargs: Any) -> None:
        construct(item, *args, **kwargs)
        # No other thread has seen the item yet. Only the `submit` that makes it knows whose it is.
        caller: Any = _getframe(1)
        while (executor := caller.f_locals.get("self")) is item:  # A subclass's constructor.
            caller = caller.f_back
        if isinstance(tracker := tracker_at(id(executor)), FutureTracker):
            follow(item, tracker)

    return __init__


def _hook_submit(call: Function) -> Function:
    def submit(self: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return call(self, fn, *args, **kwargs)
        except BaseException as error:
            reason = "shutdown" if is_shutdown_refusal(error) else "full" if isinstance(error, queue.Full) else None
            if reason and (tracker := tracker_at(id(self))):
                tracker.rejected[reason].add()
            hide_frames(error)
            raise

    return submit


def _hook_start(call: Function) -> Function:
    def set_running_or_notify_cancel(self: Any) -> Any:
        starts = call(self)
        if starts and (task := _TASKS.get(self)) is not None:
            task.tracker.dequeued(self)
        return starts

    return set_running_or_notify_cancel


def _end(future: Any, outcome: int) -> None:
    if (task := _TASKS.get(future)) is None:
        return
    thread = threading.get_ident()
    if (worker := _WORKERS.get(thread)) and worker[1] is future:
        del _WORKERS[thread], _TASKS[future]
        task.tracker.finish(future, outcome)
    else:
        task.tracker.settled_elsewhere(future, outcome)


def _hook_result(call: Function) -> Function:
    def set_result(self: Any, result: object) -> Any:
        _end(self, OK)
        return call(self, result)

    return set_result


def _hook_exception(call: Function) -> Function:
    def set_exception(self: Any, exception: BaseException | None) -> Any:
        outcome = outcome_of_task(exception)
        if exception is not None and outcome != OK and (task := _TASKS.get(self)) is not None:
            task.tracker.errors.add(class_name(exception))
        _end(self, outcome)
        return call(self, exception)

    return set_exception


def _hook_cancel(call: Function) -> Function:
    def cancel(self: Any) -> Any:
        task = _TASKS.get(self)
        if (cancelled := call(self)) and task is not None:
            task.tracker.finish(self, CANCELLED)
        return cancelled

    return cancel


@cache
def install(executor_class: type, item_class: type) -> None:
    from concurrent.futures import Future

    from poolwatch.integrations.concurrent import waits

    require(Future(), "_condition", "_state")
    patch(Future, "set_running_or_notify_cancel", _hook_start, direct=True)
    patch(Future, "set_result", _hook_result, direct=True)
    patch(Future, "set_exception", _hook_exception, direct=True)
    patch(Future, "cancel", _hook_cancel, direct=True)
    waits.install()
    patch(executor_class, "submit", _hook_submit, direct=True)
    patch(item_class, "__init__", _hook_item, direct=True)
