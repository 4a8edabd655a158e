"""Making and removing the private state directory."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from poolwatch.prefork.worker_file import SUFFIX, birth, is_held

_PREFIX = "poolwatch-state-"
_ABANDONED_SECONDS = 3600
_removed: set[str] = set()  # For good, unlike one that a cleaner of temporary files took.


def create() -> str:
    return os.path.abspath(tempfile.mkdtemp(prefix=f"{_PREFIX}{os.getpid()}-"))


def create_or_find(owner: int) -> str:
    """The one directory of the process `owner`, for workers that have no other way to agree on one."""
    return restore(os.path.join(tempfile.gettempdir(), f"{_PREFIX}{owner}-{birth(owner)}"))


def restore(path: str) -> str:
    """Make it if it is missing. Its name is no secret, so someone else may have got there first."""
    if path in _removed:
        raise FileNotFoundError(f"{path} has gone with its server")
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    if not _is_private(path):
        raise PermissionError(f"{path} is not a directory private to this user")
    return path


def _is_private(path: str) -> bool:
    found = os.lstat(path)
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077


def remove(path: str) -> None:
    _removed.add(path)
    with suppress(OSError):
        # Renamed first, so that no process can join while it is being emptied.
        os.rename(path, doomed := f"{path}.old")
        path = doomed
    shutil.rmtree(path, ignore_errors=True)


def worker_names(path: str) -> list[str]:
    return [name for name in os.listdir(path) if name.endswith(SUFFIX)]


@contextmanager
def opened(directory: str, name: str, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(os.path.join(directory, name), flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def remove_abandoned(beside: str) -> None:
    """Remove what earlier servers left, such as one whose every process was killed at once."""
    folder = os.path.dirname(beside)
    with suppress(OSError):
        for name in os.listdir(folder):
            path = os.path.join(folder, name)
            with suppress(OSError, ValueError, OverflowError):
                if name.startswith(_PREFIX) and path != beside and _is_private(path) and _is_abandoned(path):
                    remove(path)


def is_in_use(path: str) -> bool:
    with suppress(FileNotFoundError):
        for name in worker_names(path):
            with suppress(FileNotFoundError), opened(path, name) as descriptor:
                if is_held(descriptor):
                    return True
    return False


def _is_abandoned(path: str) -> bool:
    if is_in_use(path):  # The locks speak for processes in other containers too, where an id means nothing.
        return False
    try:
        os.kill(int(os.path.basename(path).removeprefix(_PREFIX).partition("-")[0]), 0)
    except ProcessLookupError:
        return True
    # Its owner is between two workers, or the id is another process's by now.
    return time.time() - os.stat(path).st_mtime > _ABANDONED_SECONDS
