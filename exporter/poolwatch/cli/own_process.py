"""Settings for a process that is poolwatch's alone. None of this is done inside an application."""

import sys

from poolwatch.config.targets import MAX_TARGETS

_OPEN_FILES = 5 * MAX_TARGETS  # Each target's two connections and two scrapers, and room to spare.


def allow_enough_sockets() -> None:
    """The usual soft limit of 1,024 open files is too few for a large fleet."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
