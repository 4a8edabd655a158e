"""Which frame of a stack is the application's own."""

import os
import re
import sys
from enum import Enum
from functools import lru_cache
from types import CodeType, FrameType

from poolwatch.hooks.index import LOADED, PACKAGES

Site = tuple[CodeType, int]  # With a bytecode offset, since working out a line number is slow.

# Beyond these is whoever started the loop, the thread or the server, which is not who made this call.
_ENTRY_POINTS = ("asyncio.events", "asyncio.runners", "poolwatch.tracking.asgi", "poolwatch.tracking.wsgi")
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\](.*)")
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_PYTHONS = os.path.dirname(os.__file__)
_SCRIPTS = os.path.dirname(sys.executable) + os.sep
# An installed package's line will do unless the program's own is this near, for the application may be installed too.
_REACH = 25


class Role(Enum):
    OWN, INSTALLED, LIBRARY, ENTRY = range(4)


OWN, INSTALLED, LIBRARY, ENTRY = Role
_roles: dict[object, Role] = {}  # By module name.


def is_library(module: str) -> bool:
    """Whether it is Python's, poolwatch's, or a library's that calls a pool for the application."""
    return _is_library(module, len(LOADED))


@lru_cache(4096)
def _is_library(module: str, integrations_loaded: int) -> bool:
    package = module.partition(".")[0]
    if package == "poolwatch":
        return not module.startswith("poolwatch.demo.")
    wrappers = (integration.wrappers for integration in list(LOADED.values()))
    return package in PACKAGES or package in sys.stdlib_module_names or any(package in each for each in wrappers)


def _role(module: str, path: str) -> Role:
    if module in _ENTRY_POINTS:
        return ENTRY
    if is_library(module) or path.startswith(_SCRIPTS):
        return LIBRARY
    return INSTALLED if _INSTALLED.search(path) and not module.startswith("poolwatch.") else OWN


def _beyond_greenlet() -> FrameType | None:
    """SQLAlchemy's async engine calls its pool in a greenlet, whose stack ends before the caller's begins."""
    parent = sys.modules["greenlet"].getcurrent().parent if "greenlet" in sys.modules else None
    return parent.gr_frame if parent else None


def call_site(frame: FrameType | None, in_parent: bool = False) -> Site | None:
    """From a frame of the calling thread."""
    installed, reach = None, _REACH
    while frame is not None:
        try:
            role = _roles[frame.f_globals["__name__"]]
        except KeyError:
            name, path = frame.f_globals.get("__name__"), frame.f_globals.get("__file__")
            role = _roles[name] = _role(str(name), str(path))
        if role is OWN:
            return frame.f_code, frame.f_lasti
        if role is not LIBRARY or installed:
            if role is ENTRY or not (reach := reach - 1):
                return installed
            installed = installed or (frame.f_code, frame.f_lasti)
        frame = frame.f_back
    return installed if installed or in_parent else call_site(_beyond_greenlet(), in_parent=True)


def describe(site: Site) -> str:
    code, offset = site
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return f"{code.co_filename}:{line or code.co_firstlineno}"


@lru_cache(4096)
def module_at(path: str) -> str:
    """The module that a file of a library holds. Empty for the program's own files."""
    if found := _INSTALLED.search(path):
        path = found[1]
    elif path.startswith((_OURS, _PYTHONS)):
        path = os.path.relpath(path, os.path.dirname(_OURS) if path.startswith(_OURS) else _PYTHONS)
    else:
        return path[8:-1] if path.startswith("<frozen ") else "poolwatch" if path.startswith("<poolwatch ") else ""
    return re.sub(r"[/\\]", ".", os.path.splitext(path)[0]).removesuffix(".__init__")


def path_of(frame: str) -> str:
    return frame.rpartition(" in ")[0].rpartition(":")[0]


@lru_cache(256)
def own_frame(frames: tuple[str, ...]) -> int | None:
    """The index of the application's innermost frame, in a stack as ThreadStack holds it."""
    installed = None
    for index in reversed(range(len(frames))):
        path = path_of(frames[index])
        role = LIBRARY if path.startswith("<") and index else _role(module_at(path), path)  # Generated code.
        if role is ENTRY or (installed is not None and installed - index >= _REACH):
            break
        if role is OWN:
            return index
        if role is INSTALLED and installed is None:
            installed = index
    return installed


def site_in(frames: tuple[str, ...]) -> str:
    index = own_frame(frames)
    return "" if index is None else frames[index].rpartition(" in ")[0]
