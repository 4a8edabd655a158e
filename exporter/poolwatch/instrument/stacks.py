"""Where every thread is now. For a person who asks; never on the scrape path."""

import os
import sys
import threading
import traceback

from poolwatch.instrument.workers import WORKERS
from poolwatch.model.threads import ThreadStack

_MAX_FRAMES = 100


def frames_are_safe_to_read() -> bool:
    """Without the GIL, following another thread's frames while it runs can crash the interpreter."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _frames_by_thread() -> dict[int, list[str]]:
    if not frames_are_safe_to_read():
        return {thread.ident: [] for thread in threading.enumerate() if thread.ident}
    return {
        ident: [
            f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
            for (frame, line), _ in zip(traceback.walk_stack(top), range(_MAX_FRAMES), strict=False)
        ]
        for ident, top in sys._current_frames().items()
    }


def read_stacks() -> list[ThreadStack]:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    pools = {ident: ledger.name for ident, (ledger, _) in WORKERS.copy().items()}
    return [
        ThreadStack(os.getpid(), ident, names.get(ident, ""), pools.get(ident, ""), tuple(reversed(frames)))
        for ident, frames in _frames_by_thread().items()
    ]
