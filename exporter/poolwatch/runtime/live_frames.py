"""Reading frames that other threads are running. None of this is safe without the GIL."""

import gc
import sys
from collections.abc import Callable
from functools import partial
from itertools import compress, islice, takewhile
from operator import attrgetter, call, not_
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")


def _uncollected(read: Callable[[], T]) -> T:
    """Python 3.11 may collect garbage in the middle of making a frame object. A finalizer can then let that frame's
    thread run on or end, which crashes or deadlocks the interpreter (CPython's gh-106883).

    `read` is all C, as is this chain of calls, so no other thread runs while the collector is off.
    """
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return read()
    results: list[Any] = []
    try:
        results.extend(map(call, (gc.disable, read, gc.enable)))
    except BaseException:
        gc.enable()
        raise
    found: T = results[1]
    return found


def tops() -> dict[int, FrameType]:
    return _uncollected(sys._current_frames)


def callers(frame: FrameType | None, limit: int = sys.maxsize) -> list[FrameType]:
    """That frame first."""
    chain = [frame] if frame else []
    _uncollected(partial(chain.extend, islice(takewhile(bool, map(attrgetter("f_back"), chain)), limit - 1)))
    return chain


def self_of(frame: FrameType) -> Any:
    return _uncollected(partial(getattr, frame, "f_locals")).get("self")


def of_greenlet(greenlet: Any) -> FrameType | None:
    top: FrameType | None = _uncollected(partial(getattr, greenlet, "gr_frame"))
    return top


def while_suspended(coroutine: Any, awaited: Any, names: tuple[str, str]) -> list[tuple[Any, Any]]:
    """These attributes of something that a task's coroutine awaits; or nothing, if it has begun to run.

    Before 3.13, what a running one awaits is read from a stale stack. So the check and the read are one step, in C.
    """
    is_running = attrgetter("cr_running" if hasattr(coroutine, "cr_running") else "gi_running")
    reads = map(attrgetter(*names), compress([awaited], map(not_, map(is_running, [coroutine]))))
    return _uncollected(partial(list, reads))
