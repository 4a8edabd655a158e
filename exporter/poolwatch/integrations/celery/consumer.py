"""Hooks in a worker's main process, which reserves each task, hands it to the pool, and hears how it ended."""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from poolwatch.hooks.integration import ModuleHooks
from poolwatch.hooks.patching import Function, patch
from poolwatch.integrations.celery.outcomes import ending_of
from poolwatch.integrations.celery.worker import NAME, TRACKERS, WorkerTracker, track
from poolwatch.integrations.kombu.queues import QueueWatcher
from poolwatch.runtime.faults import tell_once
from poolwatch.tracking.counters import OK

_FAULT = "cannot follow this Celery worker"


def _labels(queues: Any) -> dict[str, str]:
    """A broadcast queue's name is random, and a worker's direct queue is named for its host."""
    consumed = list(queues.consume_from.values())
    return {one.name: "worker-direct" if one.name.endswith(".dq2") else one.alias or one.name for one in consumed}


def _hook_worker_start(start: Function) -> Function:
    def track_and_start(worker: Any) -> Any:
        tracker = None
        try:
            tracker = track(worker.hostname, worker)
            tracker.broker = QueueWatcher(NAME, partial(_labels, worker.app.amqp.queues))
        except Exception as error:
            tell_once(_FAULT, error)
        try:
            return start(worker)
        finally:
            if tracker:
                tracker.close()

    return track_and_start


def _hook_connect(start: Function) -> Function:
    def start_and_follow(step: Any, consumer: Any) -> Any:
        result = start(step, consumer)
        try:
            if (tracker := TRACKERS.get(consumer.hostname)) and tracker.broker:
                tracker.broker.follow(consumer.task_consumer)
        except Exception as error:
            tell_once("cannot read this Celery worker's broker", error)
        return result

    return start_and_follow


def _hook_before(record: Callable[..., object], call: Function, *, takes: int = 0) -> Function:
    """For a function of a request or a consumer. `record` is given the tracker, that, and `takes` more arguments.

    The tracker is written first, since the call may block or raise.
    """

    def record_and_call(*args: Any, **kwargs: Any) -> Any:
        try:
            if tracker := TRACKERS.get(args[0].hostname):
                record(tracker, *args[: takes + 1])
        except Exception as error:
            tell_once(_FAULT, error)
        return call(*args, **kwargs)

    return record_and_call


def _ready(tracker: WorkerTracker, request: Any, successful: bool) -> None:
    if successful:  # Celery also calls a task ready as it signals it to stop, but the slot is taken until it does.
        tracker.end(id(request.request_dict), OK)


def _failed(tracker: WorkerTracker, request: Any, info: Any, send_event: bool, has_returned: bool) -> None:
    key, (outcome, error) = id(request.request_dict), ending_of(info.exception)
    if not has_returned and (task := tracker.tasks.get(key)) and (since := tracker.running.since.get(task)):
        task.operation.runs.timings.add(monotonic() - since, outcome)  # Its child did not live to record it.
        if error:
            task.operation.errors.add(error)
    tracker.end(key, outcome, error)


def _revoked(tracker: WorkerTracker, request: Any, reason: str, terminated: bool) -> None:
    if not terminated:
        if id(request.request_dict) not in tracker.tasks:  # It had expired, or been revoked, before it arrived.
            tracker.reserve(request)
        tracker.drop(id(request.request_dict))


def _disconnected(tracker: WorkerTracker, consumer: Any) -> None:
    if consumer.pool.uses_semaphore:  # Prefork forgets what it has reserved. The other pools still run it.
        tracker.drop_queued()


def _hook_state(state: Any) -> None:
    """Other modules bind these names as they load, which is always after this."""
    patch(state, "task_reserved", partial(_hook_before, WorkerTracker.reserve))
    patch(state, "task_accepted", partial(_hook_before, WorkerTracker.begin))
    patch(state, "task_ready", partial(_hook_before, _ready, takes=1))


def _hook_request(module: Any) -> None:
    patch(module.Request, "on_failure", partial(_hook_before, _failed, takes=3))
    patch(module.Request, "_announce_revoked", partial(_hook_before, _revoked, takes=2))


HOOKS: ModuleHooks = {
    "celery.worker.worker": lambda module: patch(module.WorkController, "start", _hook_worker_start),
    "celery.worker.consumer.tasks": lambda module: patch(module.Tasks, "start", _hook_connect),
    "celery.worker.consumer.consumer": lambda module: patch(
        module.Consumer, "on_close", partial(_hook_before, _disconnected)
    ),
    "celery.worker.state": _hook_state,
    "celery.worker.request": _hook_request,
}
