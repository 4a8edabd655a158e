"""What an engine's folder provides. Nothing outside those folders knows one engine from another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from poolwatch.databases.target import Target, TaskTable
from poolwatch.errors import PoolwatchError
from poolwatch.model.database import DatabaseSnapshot, DownReason, Source, TaskTableSample

if TYPE_CHECKING:
    from poolwatch.databases.collecting import Collectors

ENGINES_BY_SCHEME = {
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("postgresql", "postgres"), "postgresql"),
    "pgbouncer": "pgbouncer",
}
# Longer than a scrape waits: a connection given up in a short freeze may not be had again at max_connections.
REPLY_SECONDS = 10.0


class UnreachableError(PoolwatchError):
    """The connection could not be made, or is lost."""

    def __init__(self, reason: DownReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class QueryError(PoolwatchError):
    """One statement failed or was refused, and the connection is still good."""

    def __init__(self, detail: str, code: int | str | None = None) -> None:
        super().__init__(detail)
        self.code = code


class Connection(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)


class DatabaseCollector(Protocol[C]):
    """Reads one target, and remembers what must outlive a connection: when waits began, and which reads are slow.

    Every call ends in bounded time, and may raise UnreachableError. Only `connect` and `task_table` may overlap others.
    """

    collectors: "Collectors"

    def connect(self) -> C:
        """Reads the password afresh."""

    def snapshot(self, connection: C, *, detail: bool = False) -> DatabaseSnapshot:
        """Everything but task tables. With `detail`, `sessions` lists every session, with its statement."""

    def task_table(self, connection: C, table: TaskTable) -> TaskTableSample:
        """Raises QueryError if the read fails, or would be a full scan."""

    def cancel(self, connection: C, session_id: int) -> None:
        """Stop a session's statement. Only `guard --kill` calls this."""

    def right_to_cancel(self, connection: C) -> Source:
        """Whether this account may cancel other users' statements, and the grant that would let it."""


def default_name(target: Target) -> str:
    """The target's host:port or socket path. Raises ConfigError if its URL or option file is wrong."""
    name: str = import_module(f"poolwatch.databases.{target.engine}.settings").default_name(target)
    return name


def collector_for(target: Target) -> DatabaseCollector[Any]:
    module = import_module(f"poolwatch.databases.{target.engine}.collector")
    collector: DatabaseCollector[Any] = module.Collector(target)
    return collector
