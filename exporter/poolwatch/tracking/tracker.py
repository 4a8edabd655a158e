"""The record of one watched pool."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from poolwatch.hooks.patching import Function, patch
from poolwatch.model.merging import N
from poolwatch.runtime.process import PROCESS


class Tracker(ABC, Generic[N]):
    """Events are pushed to it, and state is pulled at snapshot time. It never keeps its pool alive."""

    kind: ClassVar[type]  # Of its snapshots.

    def __init__(self, pool: object) -> None:
        self.pool: Callable[[], Any] = weakref.ref(pool)
        self.name = ""
        self.name_is_provisional = True
        self.reset()

    @abstractmethod
    def reset(self) -> None:
        """Start from nothing, as at first and in a forked child."""

    @abstractmethod
    def snapshot(self, name: str) -> N: ...

    @property
    def finished(self) -> bool:
        """Nothing more can happen to it."""
        return self.pool() is None


T = TypeVar("T", bound=Tracker[Any])
_bindings: dict[int, "weakref.ref[Any]"] = {}
tracker_at: Callable[[int], Any] = PROCESS.trackers.get  # A hook calls `tracker_at(id(pool))`, and may get None.


def tracker_of(pool: object, make: Callable[[Any], T]) -> T:
    """The pool's tracker, which is made on the first call. Hooks find it for as long as the pool lives."""
    key = id(pool)
    if key not in PROCESS.trackers:
        tracker = make(pool)
        _bindings.setdefault(key, weakref.ref(pool, partial(_unbind, key, _bindings, PROCESS.trackers)))
        PROCESS.trackers.setdefault(key, tracker)
    found: T = PROCESS.trackers[key]
    return found


def _unbind(key: int, bindings: dict[int, Any], trackers: dict[int, Any], _: object) -> None:
    # It uses no global, since it also runs while the interpreter takes its modules apart.
    trackers.pop(key, None)
    bindings.pop(key, None)


def intercept(owner: type, name: str, around: Function, *, tracked_by: str = "") -> None:
    """Make a method call `around(tracker, method, self, ...)` if its instance, or that attribute of it, is tracked."""

    def make_hook(method: Function) -> Function:
        def hook(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            tracker = tracker_at(id(getattr(self, tracked_by, None) if tracked_by else self))
            return method(self, *args, **kwargs) if tracker is None else around(tracker, method, self, *args, **kwargs)

        return hook

    patch(owner, name, make_hook)


def ratio(used: int, limit: int | None) -> float | None:
    return min(used / limit, 1.0) if limit else None
