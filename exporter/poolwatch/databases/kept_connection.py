"""A connection that is kept between uses, and opened again when it is lost."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from poolwatch.databases.engine import Connection, QueryError, UnreachableError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Login:
    connection: Connection
    began: float
    seconds: float


class KeptConnection:
    """For one thread at a time, but any may call `log_in`."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._login: Login | None = None

    def log_in(self) -> Login:
        began = time.monotonic()
        return Login(self._connect(), began, time.monotonic() - began)

    def use(self, call: Callable[[Login], T], *, retry: bool = True) -> T:
        was_kept = self._login is not None
        self._login = self._login or self.log_in()
        try:
            return call(self._login)
        except QueryError:
            raise
        except Exception as error:
            self.close()
            # The server may have restarted, or dropped an idle session, long before this call.
            if retry and was_kept and isinstance(error, UnreachableError) and error.reason != "timeout":
                return self.use(call)
            raise

    def replace(self, login: Login | None) -> None:
        old, self._login = self._login, login
        if old:
            old.connection.close()

    def close(self) -> None:
        self.replace(None)
