"""Where a thread, an asyncio task or a greenlet is at one instant, and what it waits for. Never a variable's value."""

from dataclasses import dataclass
from typing import Literal

WaitKind = Literal[
    "socket",
    "pool",  # A connection of a watched pool.
    "slot",  # Something from a pool or a queue that the named library keeps, and that is not watched.
    "worker",  # Its task is in a watched executor's queue.
    "future",  # The result of other work.
    "lock",
    "room",  # In a full queue.
    "event",  # Or a condition, a barrier or another thread's end: whatever only other code can bring about.
    "child",
    "file",
    "sleep",
    "busy",  # A C library sleeps, and will try again.
    "import",
    "computation",
    "gil",  # It holds the GIL, in a call that does not let go of it.
    "stopped",  # Its process is.
    "idle",  # For work to come, as a consumer or a server does.
    "unknown",
]


@dataclass(frozen=True, slots=True)
class Wait:
    kind: WaitKind = "unknown"
    name: str = ""  # Of the pool or the executor; or the peer's host name, where that is known.
    peer: str = ""  # As in ServerSession.address.
    local_port: int = 0
    silent_seconds: float | None = None  # Since the socket last carried anything.
    is_endless: bool = False  # It has no timeout, and only another thread of its process can end it.


@dataclass(frozen=True, slots=True)
class ThreadStack:
    pid: int
    ident: int
    name: str
    pool: str  # The executor whose task it is running, or empty.
    frames: tuple[str, ...]  # Outermost first, each "path:line in function". Empty if its process did not answer.
    site: str = ""  # The application's innermost line, as "path:line".
    wait: Wait = Wait()
    operation: str = ""  # The one that it is carrying out.
    since: float | None = None  # When its operation or task began.
    is_streaming: bool = False  # Its response has begun.
    loop: str = ""  # The event loop that it runs, or runs on.
    is_thread: bool = True
    wakeups: int = 0  # How often the kernel has run the thread. It stands still only while the thread does.
    stands_for: int = 1  # More than one where there were too many to read them all.

    @property
    def key(self) -> tuple[int, int]:
        return self.pid, self.ident
