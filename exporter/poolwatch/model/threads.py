"""Where a thread is at one instant. Never a variable's value."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ThreadStack:
    pid: int
    ident: int
    name: str
    pool: str  # The executor whose task it is running, or empty.
    frames: tuple[str, ...]  # Outermost first, each "path:line in function". Empty if its process did not answer.
