"""One worker's slots as an executor. Its queue is the tasks that it has reserved and that are due.

The main process keeps the figures for the whole worker. A prefork child's copy adds only its nested submits and waits.
"""

import os
from dataclasses import dataclass, replace
from math import inf
from time import monotonic
from typing import Any

from poolwatch.errors import ConfigError
from poolwatch.integrations.celery.waits import SharedWaits, Wait
from poolwatch.integrations.kombu.queues import QueueTracker, QueueWatcher
from poolwatch.model.application import ExecutorSnapshot
from poolwatch.tracking.counters import CANCELLED
from poolwatch.tracking.executors import ExecutorState, ExecutorTracker
from poolwatch.tracking.operations import OperationTracker
from poolwatch.tracking.owners import Owner
from poolwatch.tracking.registry import process_registry

NAME = "celery"


@dataclass(slots=True, eq=False)
class Task:
    """One delivery of a task. It holds nothing of Celery's, so it keeps no argument alive."""

    id: str
    operation: OperationTracker
    parent_id: str = ""
    has_time_limit: bool = False
    pid: int = 0
    owner: Owner | None = None  # Known only in the process that runs it.
    subtasks: dict[str, str] | None = None  # Those sent to this worker's own queues: by id, with the queue.
    wait: Wait | None = None


def operation_named(name: str) -> OperationTracker:
    try:
        return process_registry().operation(name)
    except ConfigError:
        return process_registry().operation("task with an unusable name")


def _children(worker: Any) -> list[Any] | None:
    """billiard's processes, on prefork."""
    processes = getattr(worker.pool._pool, "_pool", None)
    return processes[:] if isinstance(processes, list) else None


class WorkerTracker(ExecutorTracker):
    def __init__(self, worker: Any = None) -> None:
        """A child that was spawned, and not forked, has no worker."""
        self._main_pid = os.getpid() if worker else None
        self.broker: QueueWatcher | None = None
        self._shared_waits = SharedWaits()
        super().__init__(worker or process_registry(), self._read_worker)

    def reset(self) -> None:
        super().reset()
        # By the id of each request's dict, which a pool of threads or greenlets hands to the task as it is.
        self.tasks: dict[int, Task] = {}

    def close(self) -> None:
        self.drop_queued()
        self._main_pid = None
        if self.broker:
            self.broker.close()

    def reserve(self, request: Any) -> Task:
        headers, definition = request.request_dict, request.task
        has_time_limit = bool(definition.time_limit or definition.soft_time_limit or any(request.time_limits))
        task = Task(request.id, operation_named(definition.name), str(headers.get("parent_id")), has_time_limit)
        self.tasks[id(headers)] = task
        self.accept(task, adopted=True)
        return task

    def begin(self, request: Any) -> None:
        task, now = self.tasks.get(id(request.request_dict)) or self.reserve(request), monotonic()
        task.pid = request.worker_pid
        self.start(task, now)
        # Here and not in the child, whose count would go when it is recycled, or killed by the task that is looping.
        task.operation.repeats.add(task.id, now)

    def end(self, key: int, outcome: int, error: str = "") -> None:
        if task := self.tasks.pop(key, None):
            if error:
                self.errors.add(error)
            self.finish(task, outcome)

    def drop(self, key: int) -> None:
        """Count it as cancelled, unless it has started."""
        if self.tasks.get(key) in self.queue.since:
            self.end(key, CANCELLED)

    def drop_queued(self) -> None:
        for key in list(self.tasks):
            self.drop(key)

    def show_wait(self, task: Task, wait: Wait | None) -> None:
        """Called where the task runs."""
        from celery.utils.log import current_process_index

        task.wait = wait
        if os.getpid() != self._main_pid and (index := current_process_index(base=0)) is not None:
            self._shared_waits.write(index, wait)

    def _read_worker(self, worker: Any) -> ExecutorState:
        if os.getpid() != self._main_pid:
            return ExecutorState(None, closed=True)
        pool, children = worker.pool, _children(worker)
        slots = pool.limit if children is None else pool.num_processes
        if autoscaler := getattr(worker, "autoscaler", None):
            slots = max(slots, autoscaler.max_concurrency)
        workers = pool.executor._threads if hasattr(pool, "executor") else children
        return ExecutorState(slots, None if workers is None else len(workers))

    def _waits(self, worker: Any, running: list[Task]) -> dict[Task, Wait]:
        indexes, now = {child.pid: child.index for child in _children(worker) or ()}, monotonic()
        waits = {
            task: self._shared_waits.read(indexes[task.pid], task.pid) if task.pid in indexes else task.wait
            for task in running
        }
        return {task: wait for task, wait in waits.items() if wait and now < (wait.until or inf)}

    def snapshot(self, name: str) -> ExecutorSnapshot:
        snapshot = super().snapshot(name)
        if not snapshot.busy or not (worker := self.pool()):
            return snapshot
        tasks, started = list(self.tasks.values()), self.running.since.copy()
        running = [task for task in tasks if task in started]
        queued = [task for task in tasks if task not in started]
        waits, queues = self._waits(worker, running), self.broker.trackers.copy() if self.broker else {}
        parents = _count_parents(running, queued, waits, queues)
        snapshot = replace(snapshot, workers_with_queued_children=parents)
        if len(running) < self.running.limit:
            return snapshot
        # With solo, or with no prefetch, a stuck worker reserves nothing, and all that it holds up is in the broker.
        held_up = [since for queue in queues.values() if (since := queue.snapshot("").backlogged_since)]
        has_callers = bool(held_up)  # Arrivals stop at the prefetch count, which must not pass for the end of a batch.
        if parents:
            held_up.append(self._moved_at)
        has_time_limit = worker.time_limit or worker.soft_time_limit
        return replace(
            snapshot,
            has_callers=has_callers,
            stalled_since=snapshot.stalled_since or (max(self._moved_at, min(held_up)) if held_up else None),
            deadlocked=not has_time_limit and _is_deadlocked(running, queued, waits),
        )


def _count_parents(
    running: list[Task], queued: list[Task], waits: dict[Task, Wait], queues: dict[str, QueueTracker]
) -> int:
    """A subtask that is not here may have run elsewhere long ago, so it counts only while its parent waits for it."""
    running_ids, parent_ids = {task.id for task in running}, {task.parent_id for task in queued}

    def waits_for_the_broker(wait: Wait | None) -> bool:
        if wait is None or not running_ids.isdisjoint(wait.ids):
            return False
        return any(queues[name].may_hold_a_sent_message for name in wait.queues if name in queues)

    return sum(task.id in parent_ids or waits_for_the_broker(waits.get(task)) for task in running)


def _is_deadlocked(running: list[Task], queued: list[Task], waits: dict[Task, Wait]) -> bool:
    """For a full worker. Another may take a subtask from the broker, so only those that this one holds are proof."""
    held = {task.id for task in (*running, *queued)}
    return all(
        (wait := waits.get(task)) and wait.is_endless and not task.has_time_limit and held.issuperset(wait.ids)
        for task in running
    )


TRACKERS: dict[str, WorkerTracker] = {}  # By node name, which every request carries.


def track(node: str, worker: Any = None) -> WorkerTracker:
    tracker = TRACKERS[node] = WorkerTracker(worker)
    process_registry().add(tracker, NAME)
    return tracker
