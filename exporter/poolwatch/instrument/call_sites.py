"""Where in the application's own code a call came from. It reads only the calling thread's frames."""

import sys
from types import CodeType, FrameType

Site = tuple[CodeType, int]  # With a bytecode offset, since working out a line number is slow.

_GO_BETWEENS = (
    *("aiohttp.", "aiomysql.", "asyncpg.", "dbutils.", "httpcore.", "httpx.", "psycopg_pool.", "sqlalchemy."),
    *("asyncio.", "contextlib.", "django.db.", "flask_sqlalchemy.", "opentelemetry.", "pandas.", "sqlmodel."),
    *("poolwatch.api.", "poolwatch.instrument."),
)
# Beyond the event loop is whoever started it, which is not who made this call.
_EVENT_LOOP = ("asyncio.events.", "asyncio.runners.")

_skippable: dict[object, bool | None] = {}  # By module name; None for the event loop.


def _classify(name: object) -> bool | None:
    module = f"{name}."
    return _skippable.setdefault(name, None if module.startswith(_EVENT_LOOP) else module.startswith(_GO_BETWEENS))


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
