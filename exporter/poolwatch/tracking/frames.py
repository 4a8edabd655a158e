"""The frames of threads, coroutines and greenlets. For a moment of trouble; never on the scrape path."""

import faulthandler
import gc
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from poolwatch.hooks.patching import HOOK_FILE
from poolwatch.runtime import live_frames
from poolwatch.tracking.call_sites import describe

_MAX_FRAMES = 150


@dataclass(frozen=True, slots=True)
class Frames:
    lines: tuple[str, ...] = ()  # As in ThreadStack.frames.
    holders: Sequence[Any] = ()  # The frame or the coroutine behind each line, where it can be had.

    def variables(self, start: int) -> Iterator[list[object]]:
        """Those of each frame from `start` on, innermost first. They are searched for a socket, and never shown."""
        for holder in reversed(self.holders[start:]):
            yield [live_frames.self_of(holder)] if isinstance(holder, FrameType) else gc.get_referents(holder)


@lru_cache(8192)
def _line(code: CodeType, offset: int, path: str) -> str:
    """The path is in the key, since the code of two files may compare equal."""
    return f"{describe((code, offset))} in {code.co_name}"


def _frames(pairs: list[tuple[FrameType, Any]]) -> Frames:
    shown = [(frame, holder) for frame, holder in pairs if frame.f_code.co_filename != HOOK_FILE]
    lines = tuple(_line(frame.f_code, frame.f_lasti, frame.f_code.co_filename) for frame, _ in shown)
    return Frames(lines, [holder for _, holder in shown])


def of_frame(frame: FrameType | None) -> Frames:
    return _frames([(one, one) for one in reversed(live_frames.callers(frame, _MAX_FRAMES))])


def of_coroutine(coroutine: Any) -> Frames:
    pairs, awaited = [], coroutine
    for _ in range(_MAX_FRAMES):
        prefix = next((one for one in ("cr", "ag", "gi") if hasattr(type(awaited), f"{one}_frame")), None)
        if prefix:
            names = f"{prefix}_frame", "gi_yieldfrom" if prefix == "gi" else f"{prefix}_await"
            if not (found := live_frames.while_suspended(coroutine, awaited, names)):
                raise RuntimeError("it has begun to run")
            [(frame, inner)] = found
            pairs += [(frame, awaited)] if frame else []
            awaited = inner
        elif pairs and type(awaited).__name__.startswith(("async_generator_", "coroutine_wrapper", "anext_")):
            awaited = next(iter(gc.get_referents(awaited)), None)  # It has no attribute for what it drives.
        else:
            break
    return _frames(pairs)


def parse_dump(dump: str) -> dict[int, tuple[str, ...]]:
    """What faulthandler wrote, by thread id. A lone thread's is 0."""
    sections = re.findall(r"(?:hread (0x\w+) |Stack ).*\n((?:  .*\n)*)", dump)
    places = ((ident, re.findall(r'File "(.*)", line (\S+) in (.*)', lines)) for ident, lines in sections)
    return {
        int(ident or "0", 16): tuple(f"{path}:{line} in {name}" for path, line, name in each[::-1] if path != HOOK_FILE)
        for ident, each in places
    }


def dumped() -> dict[int, Frames]:
    """For use without the GIL. faulthandler pauses every thread while it writes, and stops at 100 of them."""
    import tempfile  # Not at start-up, which it would slow.

    with tempfile.TemporaryFile("w+", errors="replace") as dump:
        faulthandler.dump_traceback(dump, all_threads=True)
        dump.seek(0)
        found = {ident: Frames(lines) for ident, lines in parse_dump(dump.read()).items()}
    return {thread.ident: Frames() for thread in threading.enumerate() if thread.ident} | found


def greenlets_by_id() -> dict[int, Any]:
    """Under gevent and eventlet, a thread's id is that of its greenlet, which nothing else lists."""
    kind = sys.modules["greenlet"].greenlet
    return {id(found): found for found in gc.get_objects() if issubclass(type(found), kind)}
