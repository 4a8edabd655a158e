"""Where every thread is now. For a person who asks; never on the scrape path."""

import faulthandler
import os
import re
import sys
import threading
import traceback
from itertools import islice

from poolwatch.hooks.patching import HOOK_FILE
from poolwatch.model.threads import ThreadStack
from poolwatch.runtime.gil import has_gil
from poolwatch.runtime.process import PROCESS

_MAX_FRAMES = 100


def _walk_frames() -> dict[int, list[str]]:
    """Without the GIL, following another thread's frames while it runs can crash the interpreter."""
    return {
        ident: [
            f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
            for frame, line in islice(traceback.walk_stack(top), _MAX_FRAMES)
        ]
        for ident, top in sys._current_frames().items()
    }


def _dump_frames() -> dict[int, list[str]]:
    """faulthandler pauses every thread while it writes. It stops at 100 threads, and the rest get no frames."""
    import tempfile  # Not at start-up, which it would slow.

    with tempfile.TemporaryFile("w+", errors="replace") as dump:
        faulthandler.dump_traceback(dump, all_threads=True)
        dump.seek(0)
        sections = re.findall(r"hread (0x\w+) .*\n((?:  .*\n)*)", dump.read())
    frames: dict[int, list[str]] = {thread.ident: [] for thread in threading.enumerate() if thread.ident}
    for ident, lines in sections:
        places = re.findall(r'File "(.*)", line (\S+) in (.*)', lines)
        frames[int(ident, 16)] = [f"{path}:{line} in {function}" for path, line, function in places]
    return frames


def _outermost_first(frames: list[str]) -> tuple[str, ...]:
    return tuple(frame for frame in reversed(frames) if not frame.startswith(HOOK_FILE))


def read_stacks() -> list[ThreadStack]:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    pools = {ident: tracker.name for ident, (tracker, _) in PROCESS.workers.copy().items()}
    return [
        ThreadStack(os.getpid(), ident, names.get(ident, ""), pools.get(ident, ""), _outermost_first(frames))
        for ident, frames in (_walk_frames() if has_gil() else _dump_frames()).items()
        if ident not in PROCESS.own_threads
    ]
