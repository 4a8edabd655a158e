"""A reader that is kept between uses, and opened again when it is lost."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from poolwatch.databases.engine import QueryError, Reader, UnreachableError, open_reader
from poolwatch.databases.target import Target

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Login:
    reader: Reader
    began: float
    seconds: float


def log_in(target: Target) -> Login:
    began = time.monotonic()
    reader = open_reader(target)
    return Login(reader, began, time.monotonic() - began)


class KeptReader:
    """For one thread at a time."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._login: Login | None = None

    def use(self, read: Callable[[Login], T]) -> T:
        was_kept = self._login is not None
        self._login = self._login or log_in(self._target)
        try:
            return read(self._login)
        except QueryError:
            raise
        except Exception as error:
            self.close()
            # The server may have restarted, or dropped an idle session, long before this read.
            if was_kept and isinstance(error, UnreachableError) and error.reason != "timeout":
                return self.use(read)
            raise

    def replace(self, login: Login | None) -> None:
        old, self._login = self._login, login
        if old:
            old.reader.close()

    def close(self) -> None:
        self.replace(None)
