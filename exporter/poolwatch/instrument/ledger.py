"""The record of one watched pool."""

import os
import weakref
from abc import ABC, abstractmethod
from typing import Any, Generic

from poolwatch.model.merging import N

_LEDGERS: "weakref.WeakSet[Ledger[Any]]" = weakref.WeakSet()


class Ledger(ABC, Generic[N]):
    """Events are pushed to it, and state is pulled at snapshot time. It never keeps its pool alive."""

    def __init__(self, pool: object) -> None:
        self.pool: weakref.ref[Any] = weakref.ref(pool)
        self.name = ""
        self.name_is_provisional = True
        self.clear()
        _LEDGERS.add(self)

    @abstractmethod
    def clear(self) -> None:
        """Start from nothing."""

    @abstractmethod
    def snapshot(self, name: str) -> N: ...

    @property
    def finished(self) -> bool:
        """Nothing more can happen to it."""
        return self.pool() is None


def ratio(used: int, limit: int | None) -> float | None:
    return min(used / limit, 1.0) if limit else None


def _clear_all() -> None:
    # What the parent did is the parent's to report, and none of its threads run here.
    for ledger in list(_LEDGERS):
        ledger.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_clear_all)
