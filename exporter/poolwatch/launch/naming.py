"""Names for pools that nobody named with `watch`. Each is the same after a restart, and holds no credential."""

import os
import re
from types import FrameType
from typing import Any

# Anything else, such as the @ : / = of a connection string, disqualifies a name.
_PLAIN = r"[\w.\- ]{1,80}"
_GENERATED = r"(ThreadPoolExecutor|pool)-\d+"
_UNSTABLE = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(0x)?(?=[a-f]*\d)[0-9a-f]{8,}|\d{5,}"

# Libraries that make a pool on someone's behalf.
_GO_BETWEENS = frozenset(
    {"aiohttp", "aiomysql", "anyio", "asyncio", "asyncpg", "concurrent", "contextlib", "dbutils", "flask_sqlalchemy"}
    | {"httpx", "poolwatch", "psycopg_pool", "sqlalchemy", "sqlmodel", "uvloop"}
)
_KNOWN_MAKERS = {"asgiref.sync": "asgiref-shared", "gunicorn.workers.gthread": "gunicorn"}


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def plain(name: object) -> str | None:
    return name.strip() if isinstance(name, str) and re.fullmatch(_PLAIN, name) else None


def chosen(name: object) -> str | None:
    """A name that the program gave, with any process id, timestamp or random part masked."""
    if not (name := plain(name)) or re.fullmatch(_GENERATED, name):
        return None
    name = re.sub(_UNSTABLE, "*", name)
    # A very small id, as in a container, is likelier to be a shard's number.
    return re.sub(rf"(?<!\d){os.getpid()}(?!\d)", "*", name) if os.getpid() > 99 else name


def database(settings: Any) -> str | None:
    """The database that a driver's keyword arguments name."""
    return next(filter(None, (plain(settings.get(key)) for key in ("database", "dbname", "db"))), None)


def database_in(dsn: object) -> str | None:
    """The database that a PostgreSQL connection string names. In doubt there is none."""
    if not isinstance(dsn, str):
        return None
    if "://" in dsn:
        found = re.fullmatch(r"[\w+]+://(?:[^/?@]*@)?[^/?@]*/([^/?@]*)(?:\?[^@]*)?", dsn)
    else:
        found = None if re.search(r"['\\]|=\s", dsn) else re.search(r"(?:^|\s)dbname=(\S+)", dsn)
    return plain(found[1]) if found else None


def place(frame: FrameType | None) -> str | None:
    """Where the program made it, as module:line, which does not depend on where the code is installed."""
    while frame is not None:
        module = module_of(frame)
        if module in _KNOWN_MAKERS:
            return _KNOWN_MAKERS[module]
        if module == "asyncio.events" and frame.f_code.co_name == "_run":
            return None  # Beyond the event loop is whoever started it.
        if module.partition(".")[0] not in _GO_BETWEENS or module.startswith("poolwatch.demo"):
            if module in ("__main__", "__mp_main__"):  # One script has both names, in a parent and a spawned child.
                module = os.path.basename(frame.f_code.co_filename).removesuffix(".py").strip("<>")
            return f"{plain(module[-80:]) or 'main'}:{frame.f_lineno}"
        frame = frame.f_back
    return None
