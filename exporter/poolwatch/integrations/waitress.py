"""waitress, whose main thread reads whole requests and queues them for a pool of threads."""

from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, hide_frames, patch
from poolwatch.runtime.faults import tell_once
from poolwatch.tracking.claims import claim_sockets
from poolwatch.tracking.counters import CANCELLED, OK
from poolwatch.tracking.servers import end_current, outcome_of_request, track_server, waited
from poolwatch.tracking.tracker import tracker_at

# What waitress queues is a connection, which it may queue again before its task has ended. So a task's key is the
# request at the head of that connection.


def _hook_server(construct: Function) -> Function:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        try:
            tracker = track_server(self.task_dispatcher, "waitress", lambda dispatcher: len(dispatcher.threads))
            claim_sockets(tracker, [self.socket.fileno()], "worker")
        except Exception as error:
            tell_once("cannot watch waitress", error)

    return __init__


def _hook_add_task(call: Function) -> Function:
    def add_task(self: Any, task: Any) -> Any:
        if (tracker := tracker_at(id(self.task_dispatcher))) and (requests := getattr(task, "requests", None)):
            tracker.enqueue(requests[0], waited(task.socket))
        return call(self, task)

    return add_task


def _hook_service(call: Function) -> Function:
    def service(self: Any) -> Any:
        tracker = self.requests and tracker_at(id(getattr(self.server, "task_dispatcher", None)))
        worker = tracker and tracker.enter(self.requests[0])
        outcome = OK if self.connected else CANCELLED  # It skips the request of a client that has left.
        try:
            return call(self)
        except BaseException as error:
            outcome = outcome_of_request(error)
            hide_frames(error)
            raise
        finally:
            if worker:
                tracker.leave(worker, outcome)

    return service


def _hook_cancel(call: Function) -> Function:
    def cancel(self: Any) -> Any:
        if self.requests and (tracker := tracker_at(id(getattr(self.server, "task_dispatcher", None)))):
            tracker.finish(self.requests[0], CANCELLED)
        return call(self)

    return cancel


def _hook_execute(call: Function) -> Function:
    def execute(self: Any) -> Any:
        try:
            return call(self)
        except BaseException as error:
            end_current(CANCELLED if type(error).__name__ == "ClientDisconnected" else outcome_of_request(error))
            hide_frames(error)
            raise

    return execute


def _hook_servers(module: Any) -> None:
    from waitress.channel import HTTPChannel
    from waitress.task import WSGITask

    patch(HTTPChannel, "service", _hook_service, direct=True)
    patch(HTTPChannel, "cancel", _hook_cancel)
    patch(WSGITask, "execute", _hook_execute, direct=True)
    patch(module.BaseWSGIServer, "add_task", _hook_add_task, direct=True)
    patch(module.BaseWSGIServer, "__init__", _hook_server)


INTEGRATION = Integration(on_import={"waitress.server": _hook_servers})
