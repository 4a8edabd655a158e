"""A database of the demo's own on the user's server, and the few statements in which servers differ."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from poolwatch.databases.target import Target
from poolwatch.errors import PoolwatchError


@dataclass(frozen=True, slots=True)
class Flavour:
    driver: str
    connect: Callable[[Target, str | None], Any]
    inside: Callable[[Target, str], Target]  # The target, such that it sees that database's tables.
    session_id: str
    cancel: str
    slow_alter: str  # It takes many minutes over the demo's orders, and holds an exclusive lock throughout.


def _connect_mysql(target: Target, database: str | None) -> Any:
    from poolwatch.databases.mysql.connection import open_driver_connection

    return open_driver_connection(target, database=database)


def _connect_postgresql(target: Target, database: str | None) -> Any:
    from poolwatch.databases.postgresql.connection import open_driver_connection

    return open_driver_connection(_inside_postgresql(target, database) if database else target)


def _inside_postgresql(target: Target, database: str) -> Target:
    return replace(target, url=f"{target.url}{'&' if '?' in target.url.rpartition('@')[2] else '?'}dbname={database}")


FLAVOURS = {
    "mysql": Flavour(
        driver="mysql+pymysql",
        connect=_connect_mysql,
        inside=lambda target, _: target,
        session_id="SELECT CONNECTION_ID()",
        cancel="KILL QUERY {}",
        # No sleep is allowed in a column's expression, so this one is real work.
        slow_alter="ALTER TABLE orders ADD digest CHAR(128) AS (SHA2(REPEAT(CONCAT('x', id), 500000), 512)) STORED, "
        "ALGORITHM=COPY, LOCK=EXCLUSIVE",
    ),
    "postgresql": Flavour(
        driver="postgresql+psycopg",
        connect=_connect_postgresql,
        inside=_inside_postgresql,
        session_id="SELECT pg_backend_pid()",
        cancel="SELECT pg_cancel_backend({})",
        slow_alter="ALTER TABLE orders ADD digest text DEFAULT pg_sleep(0.1)::text",
    ),
}


@dataclass(frozen=True, slots=True)
class Scratch:
    target: Target
    name: str | None  # None is the server, outside any database of the demo's.

    @property
    def flavour(self) -> Flavour:
        return FLAVOURS[self.target.engine]

    def inside(self, target: Target) -> Target:
        return self.flavour.inside(target, self.name) if self.name else target

    def engine(self, **options: Any) -> Engine:
        flavour = self.flavour
        return create_engine(f"{flavour.driver}://", creator=lambda: flavour.connect(self.target, self.name), **options)

    def client(self) -> Engine:
        """Someone at a prompt: no pool, and no transaction."""
        return self.engine(poolclass=NullPool, isolation_level="AUTOCOMMIT")


@contextmanager
def scratch_database(target: Target) -> Iterator[Scratch]:
    # The name is new, and CREATE fails if it is not, so DROP can only meet what the demo made.
    name = f"poolwatch_demo_{secrets.token_hex(4)}"
    server = Scratch(target, None).client()
    _run(server, f"CREATE DATABASE {name}", target)
    try:
        yield Scratch(target, name)
    finally:
        _run(server, f"DROP DATABASE {name}", target)


def _run(server: Engine, statement: str, target: Target) -> None:
    try:
        with server.connect() as connection:
            connection.exec_driver_sql(statement)
    except (DBAPIError, PoolwatchError) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        raise PoolwatchError(f"the demo could not {statement} on {target.name}: {cause}") from None
