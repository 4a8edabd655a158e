"""Where in the application's own code a call came from. It reads only the calling thread's frames."""

import sys
from types import FrameType

Site = tuple[str, int]

_GO_BETWEENS = (
    *("aiohttp.", "aiomysql.", "asyncpg.", "dbutils.", "httpcore.", "httpx.", "psycopg_pool.", "sqlalchemy."),
    *("asyncio.", "contextlib.", "django.db.", "flask_sqlalchemy.", "opentelemetry.", "pandas.", "sqlmodel."),
    *("poolwatch.api.", "poolwatch.instrument."),
)
# Beyond the event loop is whoever started it, which is not who made this call.
_EVENT_LOOP = ("asyncio.events.", "asyncio.runners.")

_skippable: dict[str, bool | None] = {}  # By file name; None for the event loop.


def _classify(frame: FrameType) -> bool | None:
    module = f"{frame.f_globals.get('__name__')}."
    verdict = None if module.startswith(_EVENT_LOOP) else module.startswith(_GO_BETWEENS)
    _skippable[frame.f_code.co_filename] = verdict
    return verdict


def call_site(frame: FrameType | None) -> Site | None:
    while frame is not None:
        try:
            skippable = _skippable[frame.f_code.co_filename]
        except KeyError:
            skippable = _classify(frame)
        if not skippable:
            return None if skippable is None else (frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def call_site_across_greenlet(frame: FrameType) -> Site | None:
    """SQLAlchemy's async engine calls its pool in a greenlet, whose stack ends before the caller's begins."""
    site = call_site(frame)
    if site is None and "greenlet" in sys.modules and (parent := sys.modules["greenlet"].getcurrent().parent):
        return call_site(parent.gr_frame)
    return site
