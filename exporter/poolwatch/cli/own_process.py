"""Settings for a process that is poolwatch's alone. None of this is done inside an application."""

import importlib.util
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from poolwatch.config.targets import MAX_TARGETS

_OPEN_FILES = 5 * MAX_TARGETS  # Each target's two connections and two scrapers, and room to spare.
# PyMySQL imports these at once, at a cost of 8 MB, and uses them only for a first login without TLS.
_RARELY_USED = (
    "cryptography.hazmat.primitives.hashes",
    "cryptography.hazmat.primitives.serialization",
    "cryptography.hazmat.primitives.asymmetric.padding",
)


class _Deferred(ModuleType):
    """Unlike importlib's LazyLoader before Python 3.12.3, this is safe when many threads reach it together."""

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self.__name__), attribute)


def defer_rarely_used_imports() -> None:
    """`from package import module` takes the package's attribute, which the real import replaces."""
    if not importlib.util.find_spec("cryptography"):
        return
    for name in _RARELY_USED:
        if name not in sys.modules:
            package, _, module = name.rpartition(".")
            setattr(import_module(package), module, _Deferred(name))


def allow_enough_sockets() -> None:
    """The usual soft limit of 1,024 open files is too few for a large fleet."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
