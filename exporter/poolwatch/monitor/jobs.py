"""Jobs that may block for ever, as a write to a dead disk or a full pipe does."""

from collections.abc import Callable

from poolwatch.runtime.threads import Thread, new_lock

_MAX_WAITING = 20


class JobQueue:
    """Runs them in order, on a thread that lives only while there are any."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = new_lock()
        self._jobs: dict[str, Callable[[], object]] = {}
        self._thread: Thread | None = None

    def put(self, key: str, job: Callable[[], object]) -> None:
        """It replaces a waiting job of the same key."""
        with self._lock:
            self._jobs = dict(list((self._jobs | {key: job}).items())[-_MAX_WAITING:])
            if not (self._thread and self._thread.is_alive()):
                self._thread = Thread(self._name, self._run)

    def join(self, timeout: float) -> None:
        if thread := self._thread:
            thread.join(timeout)

    def _run(self) -> None:
        while job := self._next():
            job()

    def _next(self) -> Callable[[], object] | None:
        with self._lock:
            if self._jobs:
                return self._jobs.pop(next(iter(self._jobs)))
            self._thread = None
            return None
