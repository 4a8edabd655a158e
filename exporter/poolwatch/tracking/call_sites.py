"""Where in the application's own code a call came from. It reads only the calling thread's frames."""

import sys
from types import CodeType, FrameType

from poolwatch.hooks.index import LOADED, PACKAGES

Site = tuple[CodeType, int]  # With a bytecode offset, since working out a line number is slow.

# Beyond these is whoever started the loop, the thread or the server, which is not who made this call.
_ENTRY_POINTS = ("asyncio.events", "asyncio.runners", "threading", "poolwatch.tracking.asgi", "poolwatch.tracking.wsgi")

_skippable: dict[object, bool | None] = {}  # By module name; None for an entry point.


def is_library(module: str) -> bool:
    """Whether it is Python's, poolwatch's, or a library's that calls a pool for the application."""
    package = module.partition(".")[0]
    if package == "poolwatch":
        return not module.startswith("poolwatch.demo.")
    wrappers = (integration.wrappers for integration in list(LOADED.values()))
    return package in PACKAGES or package in sys.stdlib_module_names or any(package in each for each in wrappers)


def _classify(name: object) -> bool | None:
    return _skippable.setdefault(name, None if name in _ENTRY_POINTS else is_library(str(name)))


def _beyond_greenlet() -> FrameType | None:
    """SQLAlchemy's async engine calls its pool in a greenlet, whose stack ends before the caller's begins."""
    parent = sys.modules["greenlet"].getcurrent().parent if "greenlet" in sys.modules else None
    return parent.gr_frame if parent else None


def call_site(frame: FrameType | None, in_parent: bool = False) -> Site | None:
    while frame is not None:
        try:
            skippable = _skippable[frame.f_globals["__name__"]]
        except KeyError:
            skippable = _classify(frame.f_globals.get("__name__"))
        if not skippable:
            return None if skippable is None else (frame.f_code, frame.f_lasti)
        frame = frame.f_back
    return None if in_parent else call_site(_beyond_greenlet(), in_parent=True)


def describe(site: Site) -> str:
    code, offset = site
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return f"{code.co_filename}:{line or code.co_firstlineno}"
