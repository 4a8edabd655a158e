"""Whether this process is part of a pre-fork server, and which process heads it."""

import os
import re
import sys
from functools import cache

import psutil

from poolwatch.prefork.lineage import multiprocessing_parent


def _command(process: psutil.Process) -> str:
    try:
        # Workers' commands differ in the descriptors that they name.
        return re.sub(r"\d+", "", " ".join(process.cmdline()))
    except (psutil.Error, OSError):
        return ""


def _under_gunicorn() -> bool:
    return "gunicorn.arbiter" in sys.modules and os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn")


def master() -> psutil.Process | None:
    """The process that started this one as its worker."""
    return _master_of(os.getpid())


@cache
def _master_of(pid: int) -> psutil.Process | None:
    try:
        me = psutil.Process(pid)
        parent = me.parent()
    except psutil.Error:  # /proc may hide another user's processes.
        return None
    if parent is None:
        return None
    mine = _command(me)
    # With setproctitle installed, gunicorn renames its processes.
    is_worker = multiprocessing_parent() or mine.startswith("gunicorn: worker") or mine == _command(parent)
    return parent if is_worker else None


def is_one_of_several() -> bool:
    """True in a worker that has siblings, and in gunicorn's master, which serves no requests itself."""
    if (parent := master()) is None:
        return _under_gunicorn()
    try:
        mine = _command(psutil.Process())
        return sum(_command(child) == mine for child in parent.children()) > 1
    except (psutil.Error, OSError):  # The parent has gone, as a daemon's does; or this process is out of files.
        return False
