"""What a stack waits for, from Python's own frames and then from the kernel or the socket."""

from poolwatch.hooks.index import LOADED
from poolwatch.model.threads import Wait, WaitKind
from poolwatch.tracking.call_sites import module_at, own_frame, path_of

# By module and function; a module alone stands for all of its functions.
_STANDARD: dict[str, WaitKind] = {
    "asyncio.base_events._run_once": "idle",
    "asyncio.locks.acquire": "lock",
    "asyncio.locks": "event",
    "asyncio.queues.get": "idle",
    "asyncio.queues.put": "room",
    "asyncio.subprocess": "child",
    "asyncio.tasks.sleep": "sleep",
    "concurrent.futures._base": "future",
    "concurrent.futures.thread._worker": "idle",
    "logging.acquire": "lock",
    "multiprocessing.pool.get": "future",
    "multiprocessing.pool.map": "future",
    "multiprocessing.process.join": "child",
    "multiprocessing.queues.get": "idle",
    "multiprocessing.synchronize": "lock",
    "queue.get": "idle",
    "queue.put": "room",
    "queue.join": "future",
    "socket.accept": "idle",
    "socket.create_connection": "socket",
    "socket.getaddrinfo": "socket",
    "socket.readinto": "socket",
    "socketserver.serve_forever": "idle",
    "ssl": "socket",
    "subprocess": "child",
    "threading.__enter__": "lock",
    "threading.acquire": "lock",
    "threading.join": "future",
    "threading.wait": "event",
}
# What libraries call a function that waits for the next message or job.
_CONSUMING = frozenset(
    {"blmove", "blpop", "brpop", "brpoplpush", "bzpopmin", "consume", "drain_events", "get_message", "listen"}
    | {"notifies", "receive_message", "start_consuming", "xread", "xreadgroup"}
)
_IMPORTS, _STARTERS = "importlib._bootstrap", ("asyncio.events", "asyncio.runners", "threading")
_GO_BETWEENS = ("asyncio", "multiprocessing", "poolwatch", "selectors", "threading")
# Libraries build their sockets' and pools' waits out of these.
_PLUMBING: tuple[WaitKind, ...] = ("event", "idle", "lock", "sleep", "unknown")


def library_part(frames: tuple[str, ...]) -> int:
    """The index of the first frame that the application's innermost one called."""
    own = own_frame(frames)
    return 0 if own is None else own + 1


def wait_in(frames: tuple[str, ...], below: Wait) -> Wait:
    """`below` is what the kernel says of a thread, or the socket that a coroutine's or a greenlet's frames lead to."""
    calls = [(module_at(path_of(frame)), frame.rpartition(" in ")[2]) for frame in frames[library_part(frames) :]]
    is_called_by_the_application = own_frame(frames) is not None
    for module, function in calls[:1] if is_called_by_the_application else calls:
        if function in _CONSUMING:
            return Wait("idle")
        if (library := LOADED.get(module.partition(".")[0])) and module in library.waits:
            return Wait(library.waits[module])
    # The outermost of the standard library's last run of frames: Queue.get, and not the Condition.wait that it calls.
    kind: WaitKind = "unknown"
    index = len(calls)
    while index and (found := _kind_of(*calls[index - 1], last=index == len(calls))) is not None:
        kind, index = kind if found == "unknown" else found, index - 1
    if calls[-1:] == [("asyncio.base_events", "_run_once")] and below.kind in ("lock", "busy"):
        return below  # An idle loop is in its selector. This one is in a finalizer, as of a SQLite cursor.
    if below.kind == "socket" and kind in ("socket", *_PLUMBING):
        return below
    if kind == "idle" and index and is_called_by_the_application and calls[index][0] in ("queue", "asyncio.queues"):
        return Wait("slot", calls[index - 1][0].partition(".")[0])  # The library's own queue, and no consumer's.
    if kind == "unknown" and below.kind == "sleep" and calls and is_called_by_the_application:
        return Wait("sleep", calls[-1][0].partition(".")[0])  # The library's own retry.
    if kind == "unknown" and below.kind in ("computation", "file", "unknown") and _is_importing(frames):
        return Wait("import")
    return below if kind == "unknown" else Wait(kind, is_endless=below.is_endless)


def _is_importing(frames: tuple[str, ...]) -> bool:
    """An import around the loop or the thread is only how the program was started."""
    modules = (module_at(path_of(frame)) for frame in reversed(frames))
    return next((one for one in modules if one in (_IMPORTS, *_STARTERS)), "") == _IMPORTS


def _kind_of(module: str, function: str, *, last: bool) -> WaitKind | None:
    """None for a frame that is no part of a wait."""
    package = module.partition(".")[0]
    if package in LOADED and (kind := LOADED[package].waits.get(function)):
        return kind
    if (kind := _STANDARD.get(f"{module}.{function}") or _STANDARD.get(module)) == "idle" and function == "_worker":
        return kind if last else None
    return kind or ("unknown" if package in _GO_BETWEENS else None)
