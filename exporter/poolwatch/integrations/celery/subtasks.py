"""Hooks on what a running task does with other tasks: it sends them, waits for them, or polls them.

Nothing here catches exceptions, since a soft time limit raises one wherever the task happens to be.
"""

import inspect
import sys
import threading
from collections.abc import Iterator
from itertools import islice
from time import monotonic
from traceback import walk_stack
from typing import Any

from poolwatch.hooks.integration import ModuleHooks
from poolwatch.hooks.patching import Function, patch
from poolwatch.integrations.celery.waits import MAX_IDS, Wait
from poolwatch.integrations.celery.worker import Task, WorkerTracker
from poolwatch.runtime.process import PROCESS

_MAX_SUBTASKS = 1000  # Remembered for each running task. More are still counted.
_POLL_SECONDS = 15.0  # A task that asks `ready()` this often is waiting.


def _running() -> tuple[WorkerTracker, Task] | None:
    tracker, task = PROCESS.workers.get(threading.get_ident(), (None, None))
    return (tracker, task) if isinstance(tracker, WorkerTracker) and isinstance(task, Task) else None


def _is_in_the_body_of(definition: Any) -> bool:
    """Celery itself sends the next step of a chain or a chord, once the task has returned and cannot wait for it."""
    body = getattr(definition.run, "__code__", None)
    is_built_in = definition.name.startswith("celery.")
    return not is_built_in and any(frame.f_code is body for frame, _ in walk_stack(sys._getframe()))


def _sent(tracker: WorkerTracker, task: Task, given: dict[str, Any]) -> None:
    from celery._state import get_current_worker_task

    task_id, definition = given.get("properties", {}).get("correlation_id"), get_current_worker_task()
    if task_id in (None, task.id) or definition is None:  # An event, or a retry.
        return
    queue = next((getattr(one, "name", None) for one in given.get("declare") or ()), given.get("routing_key"))
    if queue in definition.app.amqp.queues.consume_from and _is_in_the_body_of(definition):
        tracker.nested_submits.add()
        task.subtasks = task.subtasks or {}
        if len(task.subtasks) < _MAX_SUBTASKS and not (given.get("headers") or {}).get("eta"):
            task.subtasks[task_id] = str(queue)


def _hook_publish(publish: Function) -> Function:
    bind = inspect.signature(publish).bind

    def publish_and_record(*args: Any, **kwargs: Any) -> Any:
        result = publish(*args, **kwargs)
        if running := _running():
            _sent(*running, bind(*args, **kwargs).arguments)
        return result

    return publish_and_record


def _ids(result: Any) -> Iterator[str]:
    """Of the tasks that it needs: a group's members, or else its own."""
    if (members := getattr(result, "results", None)) is None:
        yield result.id
    elif isinstance(members, list):  # Iterating a lazy one could send its tasks.
        for member in members:
            yield from _ids(member)


def _wait_for(result: Any, task: Task) -> Wait:
    """The last step of a chain is not sent until the steps before it, its parents, have run."""
    ids, subtasks = list(islice(_ids(result), MAX_IDS + 1)), task.subtasks or {}
    queues: set[str] = set()
    while subtasks and result is not None:
        queues.update(subtasks[one] for one in _ids(result) if one in subtasks)
        result = getattr(result, "parent", None)
    return Wait([str(one) for one in ids[:MAX_IDS]], sorted(queues), is_endless=0 < len(ids) <= MAX_IDS)


def _hook_wait(call: Function) -> Function:
    bind = inspect.signature(call).bind

    def wait(result: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (running := _running()):
            return call(result, *args, **kwargs)
        tracker, task = running
        given, outer, awaited = bind(result, *args, **kwargs).arguments, task.wait, _wait_for(result, task)
        if any(given.get(way_out) is not None for way_out in ("timeout", "on_interval", "on_message")):
            awaited = awaited._replace(is_endless=False)
        if awaited.queues:
            tracker.nested_waits.add()
        try:
            tracker.show_wait(task, awaited)
            return call(result, *args, **kwargs)
        finally:
            tracker.show_wait(task, outer if outer and not outer.until else None)

    return wait


def _hook_ready(call: Function) -> Function:
    def ready(result: Any) -> Any:
        is_ready = call(result)
        if not (running := _running()):
            return is_ready
        tracker, task = running
        if (task.wait and not task.wait.until) or not (awaited := _wait_for(result, task)).queues:
            return is_ready  # Celery itself asks, in the course of `get`; or it is no subtask of this worker's.
        is_asking_again = task.wait is not None and task.wait.ids == awaited.ids
        if not is_ready:
            if not is_asking_again:
                tracker.nested_waits.add()
            tracker.show_wait(task, awaited._replace(is_endless=False, until=monotonic() + _POLL_SECONDS))
        elif is_asking_again:
            tracker.show_wait(task, None)
        return is_ready

    return ready


def _hook_results(module: Any) -> None:
    patch(module.AsyncResult, "get", _hook_wait)
    module.AsyncResult.wait = module.AsyncResult.get  # They are one function.
    patch(module.AsyncResult, "ready", _hook_ready)
    patch(module.ResultSet, "join_native", _hook_wait)  # `join` calls `get` on each member.


HOOKS: ModuleHooks = {
    "celery.app.amqp": lambda module: patch(module.Producer, "publish", _hook_publish),
    "celery.result": _hook_results,
}
