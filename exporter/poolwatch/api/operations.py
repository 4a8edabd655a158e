"""poolwatch.operation"""

import inspect
from collections.abc import Callable
from functools import wraps
from time import monotonic
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from poolwatch.api.registries import trackers_for
from poolwatch.errors import ConfigError
from poolwatch.tracking.counters import CANCELLED, ERROR, OK, class_name, outcome_of
from poolwatch.tracking.operations import OperationTracker
from poolwatch.tracking.owners import current_owner

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

Function = TypeVar("Function", bound=Callable[..., Any])


class Operation:
    """One run, as a context manager; or every call of a function, as a decorator."""

    __slots__ = ("_key", "_outcome", "_tracker", "owner")

    def __init__(self, tracker: OperationTracker, key: object) -> None:
        self._tracker = tracker
        self._key = key
        self._outcome = OK

    def fail(self) -> None:
        """Count this run as an error, though it raises nothing."""
        self._outcome = ERROR

    def __enter__(self) -> Self:
        now, self.owner = monotonic(), current_owner()
        if self._key is not None:
            self._tracker.repeats.add(self._key, now)
        if self._tracker.runs.since.setdefault(self, now) is not now:
            raise RuntimeError("this operation is already under way: call poolwatch.operation() for each run")
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None and (outcome := outcome_of(error)) != CANCELLED:
            self._tracker.errors.add(class_name(error))
        self._tracker.runs.end(self, monotonic(), self._outcome if error is None else outcome)
        self._outcome = OK

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError("calling a generator runs none of it: use `with poolwatch.operation(...)` in its body")
        tracker, key = self._tracker, self._key
        key_of = key if callable(key) else None

        @wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with Operation(tracker, key_of(*args, **kwargs) if key_of else key):
                return function(*args, **kwargs)

        @wraps(function)
        async def timed_async(*args: Any, **kwargs: Any) -> Any:
            with Operation(tracker, key_of(*args, **kwargs) if key_of else key):
                return await function(*args, **kwargs)

        return cast(Function, timed_async if inspect.iscoroutinefunction(function) else timed)


def operation(name: str, key: object = None, *, registry: "CollectorRegistry | None" = None) -> Operation:
    """Record the latency and outcome of a route or a type of task.

    `key` names work that should run once, such as a job's id, so that a retry loop shows. It is never a label.
    In a decorator it may be a function, which gets each call's arguments.
    """
    return Operation(trackers_for(registry).operation(name), key)
