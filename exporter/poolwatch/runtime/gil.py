"""Some things that are merely racy under the GIL crash a free-threaded interpreter."""

import sys


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())
