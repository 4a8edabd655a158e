"""A server's slots for requests, as an executor. What waits in the kernel is added by prefork/server_pool.py."""

import os
import socket
import struct
import sys
import threading
from collections.abc import Callable, Hashable
from time import monotonic
from typing import Any

from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.counters import CANCELLED, ERROR
from poolwatch.tracking.executors import ExecutorState, ExecutorTracker, Worker
from poolwatch.tracking.registry import process_registry
from poolwatch.tracking.tracker import tracker_of

_WORKERS = PROCESS.workers
_LAST_DATA_RECV = struct.Struct("52xI")  # In Linux's tcp_info, in milliseconds.


def waited(connection: Any) -> float:
    """Since the request's last bytes came. It is 0 where the kernel keeps no such time, as for a Unix socket."""
    if sys.platform != "linux":
        return 0.0
    try:
        info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECV.size)
        milliseconds: int = _LAST_DATA_RECV.unpack(info)[0]
    except (OSError, AttributeError, struct.error):
        return 0.0
    return milliseconds / 1000


def outcome_of_request(error: BaseException) -> int:
    """Never a timeout, which is kept for requests whose worker was killed: those do not end a stall."""
    return CANCELLED if isinstance(error, BrokenPipeError | ConnectionResetError | GeneratorExit) else ERROR


def end_current(outcome: int) -> None:
    """End this thread's request from inside, for a server that goes on to swallow the error."""
    if worker := _WORKERS.get(threading.get_ident()):
        worker[0].finish(worker[1], outcome)


class ServerTracker(ExecutorTracker):
    def enqueue(self, key: Hashable, waited: float) -> None:
        """Call it before any worker can take the request."""
        self.accept(key, adopted=True)
        self.queue.since[key] = monotonic() - waited

    def enter(self, key: Hashable) -> Worker:
        """This thread or greenlet starts a request that was enqueued."""
        self.start(key, monotonic())
        worker = _WORKERS[threading.get_ident()] = (self, key)
        return worker

    def take(self, waited: float) -> Worker:
        """This thread or greenlet starts a request that was queued out of Python's sight."""
        key, now = object(), monotonic()
        self.submitted.add()
        self.queue.since[key] = now - waited
        self.start(key, now)
        worker = _WORKERS[threading.get_ident()] = (self, key)
        return worker

    def leave(self, worker: Worker, outcome: int) -> None:
        if _WORKERS.get(thread := threading.get_ident()) is worker:
            del _WORKERS[thread]
        self.finish(worker[1], outcome)


def track_server(owner: object, name: str, slots: Callable[[Any], int | None]) -> ServerTracker:
    """It is reported for as long as its owner lives, and never by a child that a request forks."""
    pid = os.getpid()

    def state(owner: Any) -> ExecutorState:
        return ExecutorState(slots(owner), slots(owner), closed=os.getpid() != pid or slots(owner) == 0)

    tracker = tracker_of(owner, lambda one: ServerTracker(one, state))
    process_registry().add(tracker, name)
    return tracker
