"""A file descriptor that poolwatch keeps open in someone else's process."""

import fcntl
import os
from contextlib import suppress


class OwnDescriptor:
    """It is moved far above the program's own, whose numbers stay as they would be and are unlikely to reach it."""

    def __init__(self, opened: int) -> None:
        try:
            self._identity = os.fstat(opened)
            self.number = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, min(os.sysconf("SC_OPEN_MAX"), 1024) * 7 // 8)
        finally:
            os.close(opened)

    def status(self) -> os.stat_result | None:
        """None if the program has closed it, and perhaps got its number for a file of its own."""
        with suppress(OSError):
            if os.path.samestat(found := os.fstat(self.number), self._identity):
                return found
        return None

    def close(self) -> None:
        if self.status():
            os.close(self.number)
