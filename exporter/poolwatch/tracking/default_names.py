"""Names for pools that nobody named with `watch`. Each is the same after a restart, and holds no credential."""

import os
import re
from typing import Any

# Anything else, such as the @ : / = of a connection string, disqualifies a name.
_PLAIN = r"[\w.\- ]{1,80}"
_GENERATED = r"(ThreadPoolExecutor|pool)-\d+"
_UNSTABLE = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(0x)?(?=[a-f]*\d)[0-9a-f]{8,}|\d{5,}"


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
