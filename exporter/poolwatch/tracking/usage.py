"""This process: CPU, memory, threads, files and time in garbage collection."""

import gc
import os
from dataclasses import replace
from functools import cache
from time import monotonic, perf_counter, process_time
from typing import TYPE_CHECKING, Any

from poolwatch.model.application import ProcessSnapshot
from poolwatch.runtime.process import PROCESS

if TYPE_CHECKING:
    import psutil


class CollectionTimer:
    """Collections never overlap, so plain attributes are safe."""

    def __init__(self) -> None:
        self.after_fork()
        gc.callbacks.append(self._note)

    def after_fork(self) -> None:
        self.seconds = [0.0, 0.0, 0.0]
        self._started_at = perf_counter()

    def _note(self, phase: str, details: dict[str, int]) -> None:
        if phase == "start":
            self._started_at = perf_counter()
        else:
            self.seconds[details["generation"]] += perf_counter() - self._started_at


@cache
def _process(pid: int) -> "psutil.Process":
    import psutil  # Not at start-up, which it would slow.

    return psutil.Process(pid)


def read_totals() -> ProcessSnapshot:
    timed = PROCESS.collection_timer.seconds if PROCESS.collection_timer else ()
    gc_seconds = {str(generation): seconds for generation, seconds in enumerate(timed)}
    return ProcessSnapshot(
        "",
        cpu_seconds=process_time(),
        gc_seconds=gc_seconds,
        unwatched=tuple(PROCESS.unwatched),
        records_requests=PROCESS.records_requests,
    )


def read_process() -> ProcessSnapshot:
    try:
        process = _process(os.getpid())
        usage: dict[str, Any] = {
            "resident_bytes": process.memory_info().rss,
            "threads": process.num_threads(),
            "open_files": process.num_fds() if os.name == "posix" else getattr(process, "num_handles")(),  # noqa: B009
        }
    except OSError:  # Out of file descriptors, which is just when the pools must still be reported.
        return read_totals()
    return replace(read_totals(), members=1, read_at=monotonic(), **usage)
