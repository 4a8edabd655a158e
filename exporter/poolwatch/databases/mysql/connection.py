"""One PyMySQL connection, whose every failure is a QueryError or an UnreachableError with its reason."""

import os
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pymysql
from pymysql.constants import CLIENT

from poolwatch.databases.credentials import read_text
from poolwatch.databases.engine import REPLY_SECONDS, QueryError, UnreachableError
from poolwatch.databases.mysql.settings import Settings, settings_for
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError
from poolwatch.model.database import DownReason

CONNECT_SECONDS = 4.0

_REASONS_BY_CODE: dict[int, DownReason] = {
    # Too many connections, cannot create a thread, and the two limits on one account.
    **dict.fromkeys((1040, 1135, 1203, 1226), "full"),
    # Denied, host blocked or not allowed, unknown plugin, password expired, account locked.
    **dict.fromkeys((1044, 1045, 1129, 1130, 1251, 1524, 1698, 1820, 1862, 2059, 3118, 3955, 4151), "login"),
    3159: "tls",  # The server requires a secure transport.
}
# The server sends these as it ends the session: shutdown, killed (MariaDB), and idle for too long (MySQL).
_FAREWELL_CODES = (1053, 1927, 4031)
_CLIENT_CODES = range(2000, 3000)


class _RefuseClearText:
    def __init__(self, _driver: object) -> None:
        raise UnreachableError("tls", "the server asks for the password in clear text, which needs TLS or a socket")


if TYPE_CHECKING:
    _Base = Any  # The stubs leave out the handshake.
else:
    _Base = pymysql.Connection


class _Driver(_Base):  # type: ignore[misc]
    """Decides on TLS once the server has greeted. PyMySQL's own choice differs from one version to the next."""

    def __init__(self, settings: Settings, **options: Any) -> None:
        self.tls = settings.tls
        public_key = settings.server_public_key
        super().__init__(
            host=settings.host,
            port=settings.port,
            unix_socket=settings.socket,
            user=settings.user.encode(errors="surrogateescape"),
            password=settings.password,
            server_public_key=read_text(public_key).encode() if public_key else None,
            ssl_disabled=True,
            **{"connect_timeout": CONNECT_SECONDS, **options},
        )

    def _request_authentication(self) -> None:
        if self.tls and self.server_capabilities & CLIENT.SSL:
            self.ssl, self.ctx = True, self.tls.context
            self.client_flag |= CLIENT.SSL
        elif self.tls and self.tls.required:
            raise UnreachableError("tls", "ssl-mode requires TLS, and the server does not offer it")
        elif not self.unix_socket:
            self._auth_plugin_map = dict.fromkeys(("mysql_clear_password", "dialog"), _RefuseClearText)
        super()._request_authentication()


def open_driver_connection(target: Target, **options: Any) -> Any:
    """A plain PyMySQL connection, with the target's address, login and TLS, and with the driver's own errors."""
    return _Driver(settings_for(target), **options)


class Connection:
    """In autocommit mode, so that it holds no lock between statements."""

    def __init__(self, settings: Settings) -> None:
        self._driver = driver = _Driver(
            settings,
            autocommit=True,
            program_name="poolwatch",
            read_timeout=CONNECT_SECONDS,
            write_timeout=CONNECT_SECONDS,
        )
        driver._read_timeout = driver._write_timeout = REPLY_SECONDS
        self.session_id: int = driver.thread_id()
        peer = driver._sock.getpeername()
        self.peer_address = os.path.realpath(settings.socket) if settings.socket else f"{peer[0]}:{peer[1]}"

    def query(self, sql: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> Sequence[tuple[Any, ...]]:
        try:
            cursor = self._driver.cursor()
            cursor.execute(sql, params)
            rows: Sequence[tuple[Any, ...]] = cursor.fetchall()
        except Exception as error:  # A garbled reply can make the driver raise anything.
            code, message = _code_and_message(error)
            if self._driver.open and code and code not in _CLIENT_CODES and code not in _FAREWELL_CODES:
                raise QueryError(message, code) from None
            self.close()
            raise _unreachable(error) from None
        return rows

    def query_bytes(self, sql: str) -> Sequence[tuple[Any, ...]]:
        """For SHOW, whose text may be in no valid encoding, and cannot be cast."""
        self._driver.use_unicode = False
        try:
            return self.query(sql)
        finally:
            self._driver.use_unicode = True

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._driver.close()


def connect(target: Target) -> Connection:
    """Reads the target's files afresh, so that a changed password or certificate takes effect."""
    try:
        return Connection(settings_for(target))
    except UnreachableError:
        raise
    except ConfigError as error:
        raise UnreachableError("login", str(error)) from None
    except Exception as error:  # As above: whatever listens there may not be MySQL.
        raise _unreachable(error) from None


def _code_and_message(error: Exception) -> tuple[int | None, str]:
    match error.args:
        case (int(code), str(message)) if isinstance(error, pymysql.Error):
            return code, message or "the connection is closed"
        case (str(message),) if isinstance(error, RuntimeError):
            return None, message  # The driver names a library that this way of logging in needs.
    return None, f"the reply is not MySQL's protocol ({type(error).__name__})"


def _unreachable(error: Exception) -> UnreachableError:
    code, message = _code_and_message(error)
    reason: DownReason = "login" if isinstance(error, RuntimeError) else _REASONS_BY_CODE.get(code or 0, "error")
    cause = error.__context__
    if isinstance(cause, TimeoutError):
        reason = "timeout"
    elif isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
        reason = "tls"
    elif isinstance(cause, ConnectionRefusedError | FileNotFoundError):
        reason = "refused"
    return UnreachableError(reason, message)
