"""One psycopg connection, whose every call ends in bounded time, in a QueryError or an UnreachableError."""

import os
import re
import selectors
from time import monotonic
from typing import Any

import psycopg
from psycopg import pq
from psycopg.abc import Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.pq.abc import PGresult

from poolwatch.databases.engine import REPLY_SECONDS, QueryError, UnreachableError
from poolwatch.databases.postgresql.settings import settings_for
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError
from poolwatch.model.database import DownReason

CONNECT_SECONDS = 4  # For each address, unless libpq is given a connect_timeout.

# Sent with every query, and gone with it, so that nothing stays behind in a session that a pooler hands on.
_LIMITS = (
    "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '2s'; SET LOCAL lock_timeout = '1ms'; "
    "SET LOCAL search_path = ''; SET LOCAL jit = off; "
)
# libpq gives no code for a failed login. The first match wins.
_REASONS: tuple[tuple[DownReason, str], ...] = (
    ("full", "too many clients|too many connections|connection slots|could not fork|no more connections"),
    ("login", "authentication failed|no password supplied|not permitted to log in|permission denied|CONNECT privilege"),
    ("login", "FATAL: not allowed|no such (?:user|database)"),  # PgBouncer's.
    ("login", '(?:role|database) ".*" does not exist|pg_hba.conf.*SSL encryption|valid client certificate'),
    ("tls", "SSL|TLS|certificate"),
    ("login", "pg_hba.conf"),
    ("timeout", "timeout expired|timed out"),
    ("refused", "Connection refused|No such file|the database system is"),
)
DENIED = "42501"
THROUGH_POOLER = (
    "This address is a pooler's, where poolwatch queues with the clients that it watches."
    " Give the server's own address, and watch a PgBouncer as a target of its own, with pgbouncer://."
)
_MAX_PID = 2**22
_ERROR_FIELDS = (pq.DiagnosticField.SQLSTATE, pq.DiagnosticField.MESSAGE_PRIMARY, pq.DiagnosticField.MESSAGE_DETAIL)
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # Neither needs a descriptor of its own.


def open_driver_connection(target: Target, **options: Any) -> psycopg.Connection[Any]:
    """A plain psycopg connection, with the target's address, login and TLS, and with the driver's own errors."""
    settings: dict[str, Any] = {"fallback_application_name": "poolwatch", **settings_for(target), **options}
    if int(settings.get("connect_timeout") or 0) <= 0:  # To libpq, that is for ever.
        settings["connect_timeout"] = CONNECT_SECONDS
    return psycopg.connect(**settings)


class Connection:
    """It holds no transaction, lock or setting between queries."""

    def __init__(self, target: Target, **options: Any) -> None:
        self._target = target
        # The server would refuse to convert a statement that was sent to a database of another encoding.
        self._driver = open_driver_connection(target, client_encoding="", **options)
        info = self._driver.info
        self.session_id = info.backend_pid
        self.version = (info.parameter_status("server_version") or "").partition(" ")[0]
        self.is_pgbouncer_console = self.version.endswith("/bouncer")
        self._place = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        socket = f"{info.host}/.s.PGSQL.{info.port}"
        self.peer_address = f"{info.hostaddr}:{info.port}" if info.hostaddr else os.path.realpath(socket)
        self._encoding = encoding = "utf-8" if info.encoding == "ascii" else info.encoding

        class AnyBytes(Loader):
            def load(self, data: Buffer) -> str:
                return str(data, encoding, "backslashreplace")

        for name in ("text", "name"):
            self._driver.adapters.register_loader(name, AnyBytes)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """The last statement's rows. psycopg's own calls would wait for a silent server for ever."""
        return self.query_named(sql)[1]

    def query_named(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """With the columns' names."""
        try:
            result = self._exchange(self._encode(sql if self.is_pgbouncer_console else _LIMITS + sql))
        except (psycopg.Error, OSError) as error:
            self.close()
            raise _unreachable(error) from None
        if result.status == pq.ExecStatus.FATAL_ERROR:
            code, message, why = (
                (result.error_field(field) or b"").decode(self._encoding, "backslashreplace") for field in _ERROR_FIELDS
            )
            if self._driver.closed:
                raise UnreachableError("error", message or "the connection is lost")
            # Only a refusal's detail is sure to quote no data.
            raise QueryError(f"{message}: {why}" if why and code == DENIED else message, code)
        rows = Transformer(self._driver)
        rows.set_pgresult(result)
        names = [(result.fname(column) or b"").decode(self._encoding) for column in range(result.nfields)]
        return names, rows.load_rows(0, result.ntuples, tuple)

    @property
    def may_be_pooled(self) -> bool:
        """Known without a query, which may queue: a pooler's process ids are random, and Linux's are small."""
        return not 0 < self.session_id <= _MAX_PID

    def identifier(self, name: str) -> str:
        return bytes(pq.Escaping(self._driver.pgconn).escape_identifier(self._encode(name))).decode(self._encoding)

    def literal(self, text: str) -> str:
        return bytes(pq.Escaping(self._driver.pgconn).escape_literal(self._encode(text))).decode(self._encoding)

    def beside(self, database: str) -> "Connection":
        """A new connection to another database of the very same server, given up as soon as libpq allows."""
        return connect(self._target, **self._place, dbname=database, connect_timeout=2)

    def close(self) -> None:
        self._driver.close()

    def _encode(self, text: str) -> bytes:
        try:
            return text.encode(self._encoding)
        except UnicodeEncodeError:
            raise QueryError("a name or status cannot be written in the database's encoding") from None

    def _exchange(self, sql: bytes) -> PGresult:
        wire, deadline, last = self._driver.pgconn, monotonic() + REPLY_SECONDS, None
        wire.send_query(sql)
        with _Selector() as selector:
            selector.register(wire.socket, selectors.EVENT_READ)
            while True:
                while (unsent := wire.flush()) or wire.is_busy():
                    selector.modify(wire.socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if unsent else 0))
                    if monotonic() > deadline or not selector.select(deadline - monotonic()):
                        raise TimeoutError(f"the query timed out: no reply in {REPLY_SECONDS:g} s")
                    wire.consume_input()
                if (result := wire.get_result()) is None:
                    assert last is not None
                    return last
                last = result


def connect(target: Target, **options: Any) -> Connection:
    """Reads the target's files afresh, so that a changed password or certificate takes effect."""
    try:
        return Connection(target, **options)
    except ConfigError as error:
        raise UnreachableError("login", str(error)) from None
    except UnicodeError:
        raise UnreachableError("login", "the password or host name is not valid text") from None
    except psycopg.Error as error:
        raise _unreachable(error) from None


def _unreachable(error: Exception) -> UnreachableError:
    detail = " ".join(str(error).partition("\nMultiple connection attempts failed")[0].split())
    # A server that goes away in mid-session is no fault of TLS, though libpq names it.
    cause = re.sub(r"SSL SYSCALL|SSL connection has been closed|SSL error: unexpected eof", "", detail)
    return UnreachableError(next((reason for reason, words in _REASONS if re.search(words, cause)), "error"), detail)
