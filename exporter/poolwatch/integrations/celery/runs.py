"""Each run of a task as an operation, recorded in the process and the thread or greenlet that runs it."""

import threading
from time import monotonic
from typing import Any

from poolwatch.hooks.integration import ModuleHooks
from poolwatch.hooks.patching import Function, patch
from poolwatch.integrations.celery.outcomes import ending_of
from poolwatch.integrations.celery.worker import TRACKERS, Task, operation_named, track
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.counters import OK
from poolwatch.tracking.owners import current_owner

_WORKERS = PROCESS.workers


def _hook_trace(trace: Function) -> Function:
    def run(name: str, task_id: str, request: dict[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        if not (node := request.get("hostname")):  # No worker has sent it.
            return trace(name, task_id, request, *args, **kwargs)
        tracker, thread = TRACKERS.get(node) or track(node), threading.get_ident()
        reserved = tracker.tasks.get(id(request))  # There is none in a prefork child.
        task = reserved or Task(task_id, operation_named(name))
        runs, outer = task.operation.runs, _WORKERS.get(thread)
        outcome: int | None = None
        try:
            task.owner, _WORKERS[thread], runs.since[task] = current_owner(), (tracker, task), monotonic()
            failed, value, _ = result = trace(name, task_id, request, *args, **kwargs)
            outcome, error = ending_of(getattr(value, "exception", value)) if failed else (OK, "")
            return result
        except BaseException as escaped:
            if reserved:  # For a child, the main process records it: only that one knows why the child is ending.
                outcome, error = ending_of(escaped)
            raise
        finally:
            if outer is None:
                _WORKERS.pop(thread, None)
            else:
                _WORKERS[thread] = outer
            if outcome is None:
                runs.since.pop(task, None)
            else:
                if error:
                    task.operation.errors.add(error)
                runs.end(task, monotonic(), outcome)
            if reserved and outcome is not None:  # These pools tell nobody of an exception that Celery lets through.
                tracker.end(id(request), outcome, error)
            if task.wait:
                tracker.show_wait(task, None)

    return run


def _install(module: Any) -> None:
    for name in ("fast_trace_task", "trace_task_ret"):
        patch(module, name, _hook_trace)


HOOKS: ModuleHooks = {"celery.app.trace": _install}
