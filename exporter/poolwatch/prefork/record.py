"""What one process publishes. It is JSON, which any Python version writes and which runs no code when read."""

import json
from dataclasses import dataclass
from typing import Any

from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.threads import ThreadStack

# Multiples of this add up exactly in any order. Otherwise a total could dip by a rounding error as a worker is
# archived, and Prometheus would take that for a reset.
_STEPS_PER_SECOND = 1 << 20


@dataclass(frozen=True, slots=True)
class Record:
    application: ApplicationSnapshot
    parent: int = 0
    is_helper: bool = False  # Started by multiprocessing.
    is_leaving: bool = False  # It is about to exit, or to become another program.
    stacks: tuple[ThreadStack, ...] = ()
    stacks_read_at: float = 0.0


def _in_steps(seconds: Any) -> Any:
    if isinstance(seconds, dict):
        return {key: _in_steps(value) for key, value in seconds.items()}
    return seconds and round(seconds * _STEPS_PER_SECOND) / _STEPS_PER_SECOND


def _fields(snapshot: Any) -> dict[str, Any]:
    return {
        name: _in_steps(getattr(snapshot, name)) if name.endswith("seconds") else getattr(snapshot, name)
        for name in snapshot.__dataclass_fields__
    }


def encode(record: Record) -> bytes:
    # A path or a key may hold a lone surrogate, which no JSON reader has to accept.
    return json.dumps(record, default=_fields, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
