"""The ways out of a process that run no exit handlers."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from poolwatch.hooks.patching import hide_frames

# multiprocessing leaves by the first, and uvicorn by the last.
_WAYS_OUT = ((os, "_exit"), (os, "execv"), (os, "execve"), (signal, "raise_signal"))


class _Builtin:
    """Passes for the built-in function that it calls: it pickles and prints as that does, and binds to no instance."""

    def __init__(self, function: Any, first: Callable[[], None]) -> None:
        self._function, self._first = function, first
        self.__module__, self.__doc__ = function.__module__, function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            try:
                self._first()
            finally:
                result = self._function(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise
        return result

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._function.__name__

    def __repr__(self) -> str:
        return repr(self._function)


def before_leaving(first: Callable[[], None]) -> None:
    for module, name in _WAYS_OUT:
        function = getattr(module, name)
        stand_in = _Builtin(function, first)
        if function in os.supports_fd:
            os.supports_fd.add(stand_in)
        for holder in (module, sys.modules.get(function.__module__)):  # pickle looks for it in the second.
            if getattr(holder, name, None) is function:
                setattr(holder, name, stand_in)
