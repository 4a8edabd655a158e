"""gunicorn's workers. A sync or gevent worker takes requests straight from the socket; gthread has a thread pool."""

from collections.abc import Hashable
from types import FrameType
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, Name, PoolClass, Trackers
from poolwatch.hooks.patching import Function, hide_frames, patch, require
from poolwatch.integrations.concurrent.tasks import FutureTracker
from poolwatch.runtime.faults import tell_once
from poolwatch.tracking.claims import claim_sockets
from poolwatch.tracking.counters import OK, TIMEOUT
from poolwatch.tracking.discovery import track
from poolwatch.tracking.servers import end_current, outcome_of_request, track_server, waited
from poolwatch.tracking.tracker import tracker_at


class _ThreadTracker(FutureTracker):
    """Adds the time that a connection spent in the backlog to its wait for a thread."""

    waited = 0.0  # By the one that the worker's main thread is about to submit.

    def accept(self, key: Hashable, adopted: bool = False) -> None:
        super().accept(key, adopted)
        if self.waited:
            self.queue.since[key] -= self.waited
            self.waited = 0.0


def _tracker_of(worker: Any) -> Any:
    return tracker_at(id(getattr(worker, "tpool", worker)))


def _outcome(error: BaseException) -> int:
    # StopIteration closes the connection: in the normal way, or for an error in mid-response.
    cause = error.__context__ if isinstance(error, StopIteration) else error
    return outcome_of_request(cause) if cause else OK


def _report(worker: Any) -> None:
    """Other classes of worker run an event loop, which has no slots."""
    classes = {kind.__name__ for kind in type(worker).__mro__}
    sockets, timeout = [one.fileno() for one in worker.sockets], worker.cfg.timeout
    if "ThreadWorker" in classes and type(tracker := _tracker_of(worker)) is FutureTracker:
        tracker.__class__ = _ThreadTracker
        claim_sockets(tracker, sockets, "worker", timeout=timeout)
    elif "SyncWorker" in classes:
        claim_sockets(track_server(worker, "gunicorn", lambda _: 1), sockets, "backlog", timeout=timeout)
    elif "AsyncWorker" in classes and not getattr(worker, "server_class", None):  # That one is gevent's own server.
        slots = worker.worker_connections * len(sockets)
        claim_sockets(track_server(worker, "gunicorn", lambda _: slots), sockets, "backlog", timeout=timeout)


def _hook_load(call: Function) -> Function:
    def load_wsgi(self: Any) -> None:
        call(self)
        try:
            _report(self)  # Only now, since a worker that is still loading is no free slot.
        except Exception as error:
            tell_once("cannot watch gunicorn's worker", error)

    return load_wsgi


def _hook_abort(call: Function) -> Function:
    def handle_abort(self: Any, *args: Any) -> Any:
        if tracker := _tracker_of(self):  # The master sends SIGABRT on a timeout.
            for key in tracker.running.since.copy():
                tracker.finish(key, TIMEOUT)
        return call(self, *args)

    return handle_abort


def _hook_sync_connection(call: Function) -> Function:
    # A client that is slow to send its request holds the worker too, so the task is the whole connection.
    def handle(self: Any, listener: Any, client: Any, addr: Any) -> Any:
        worker = (tracker := tracker_at(id(self))) and tracker.take(waited(client))
        try:
            return call(self, listener, client, addr)
        except BaseException as error:
            hide_frames(error)
            raise
        finally:
            if worker:
                tracker.leave(worker, OK)

    return handle


def _hook_sync_request(call: Function) -> Function:
    def handle_request(self: Any, listener: Any, req: Any, client: Any, addr: Any) -> Any:
        try:
            return call(self, listener, req, client, addr)
        except BaseException as error:
            end_current(_outcome(error))
            hide_frames(error)
            raise

    return handle_request


def _hook_thread_request(call: Function) -> Function:
    def handle_request(self: Any, req: Any, conn: Any) -> Any:
        try:
            return call(self, req, conn)
        except BaseException as error:
            end_current(_outcome(error))
            hide_frames(error)
            raise

    return handle_request


def _hook_enqueue(call: Function) -> Function:
    def enqueue_req(self: Any, conn: Any) -> Any:
        if not getattr(conn, "initialized", True) and (tracker := tracker_at(id(self.tpool))):
            tracker.waited = waited(conn.sock)
        try:
            return call(self, conn)
        except BaseException as error:
            hide_frames(error)
            raise

    return enqueue_req


def _hook_async_request(call: Function) -> Function:
    def handle_request(self: Any, listener_name: Any, req: Any, sock: Any, *more: Any) -> Any:
        worker, outcome = (tracker := tracker_at(id(self))) and tracker.take(waited(sock)), OK
        try:
            return call(self, listener_name, req, sock, *more)
        except BaseException as error:
            outcome = _outcome(error)
            raise
        finally:
            if worker:
                tracker.leave(worker, outcome)

    return handle_request


def _hook_base(module: Any) -> None:
    patch(module.Worker, "load_wsgi", _hook_load)
    patch(module.Worker, "handle_abort", _hook_abort)


def _hook_sync(module: Any) -> None:
    patch(module.SyncWorker, "handle", _hook_sync_connection, direct=True)
    patch(module.SyncWorker, "handle_request", _hook_sync_request, direct=True)


def _hook_gthread(module: Any) -> None:
    patch(module.ThreadWorker, "enqueue_req", _hook_enqueue, direct=True)
    patch(module.ThreadWorker, "handle_request", _hook_thread_request, direct=True)


def _hook_async(module: Any) -> None:
    for name in {"handle_request", "handle_http2_request"} & vars(module.AsyncWorker).keys():
        patch(module.AsyncWorker, name, _hook_async_request)


def _track(worker: Any) -> Trackers:
    require(worker, "tpool")
    if worker.tpool is None:
        raise UnsupportedPoolError("this gunicorn worker has no thread pool yet: watch it in post_worker_init")
    return track(worker.tpool)


def _name_made(pool: object, frame: FrameType) -> Name:
    module = frame.f_globals["__name__"]
    if module.startswith("gunicorn.ctl."):
        return False  # The control socket's event loop is not the program's.
    return "gunicorn" if frame.f_code.co_name == "get_thread_pool" else None


INTEGRATION = Integration(
    pools=(PoolClass("", "ThreadWorker", _track),),
    on_import={
        "gunicorn.workers.base": _hook_base,
        "gunicorn.workers.sync": _hook_sync,
        "gunicorn.workers.gthread": _hook_gthread,
        "gunicorn.workers.base_async": _hook_async,
    },
    name_made=_name_made,
)
