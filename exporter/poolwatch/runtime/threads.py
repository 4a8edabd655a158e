"""Threads and locks of the operating system, even where gevent or eventlet has replaced Python's.

A green thread would stop whenever the program blocks, and a green lock is unsafe between real threads.
"""

import signal
from collections.abc import Callable
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec, spec_from_loader
from typing import TYPE_CHECKING, Any

from poolwatch.runtime.process import PROCESS


def _unpatched(name: str) -> Any:
    """A new copy of a built-in module, which nobody has had the chance to change."""
    spec = spec_from_loader(name, BuiltinImporter)
    assert spec
    BuiltinImporter.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    import _thread
else:
    _thread = _unpatched("_thread")

new_lock = _thread.allocate_lock
new_local = _thread._local
thread_id = _thread.get_ident
native_thread_id = _thread.get_native_id


def sleep(seconds: float) -> None:
    with (lock := new_lock()):
        lock.acquire(timeout=seconds)


def on_own_thread() -> bool:
    return thread_id() in PROCESS.own_threads


class Thread:
    """A daemon thread that starts at once, or raises RuntimeError. It takes none of the program's signals."""

    def __init__(self, name: str, run: Callable[[], object]) -> None:
        self._running = new_lock()
        self._running.acquire()
        if on_own_thread() or not hasattr(signal, "pthread_sigmask"):
            _thread.start_new_thread(self._run, (name, run))
            return
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # The thread inherits it.
        try:
            _thread.start_new_thread(self._run, (name, run))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run(self, name: str, run: Callable[[], object]) -> None:
        PROCESS.own_threads[thread_id()] = name
        try:
            run()
        finally:
            PROCESS.own_threads.pop(thread_id(), None)
            self._running.release()

    def is_alive(self) -> bool:
        return self._running.locked()

    def join(self, timeout: float | None = None) -> None:
        if self._running.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            self._running.release()
