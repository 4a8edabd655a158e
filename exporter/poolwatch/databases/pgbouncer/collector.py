"""One snapshot of a PgBouncer. Its console answers from memory, and takes no connection from any pool."""

from dataclasses import replace
from time import monotonic
from typing import Any

from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import UnreachableError
from poolwatch.databases.pgbouncer.pools import pool_name, pools_from
from poolwatch.databases.pgbouncer.settings import CONSOLE, console_of
from poolwatch.databases.postgresql.connection import Connection, connect
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError
from poolwatch.model.database import DatabaseSnapshot

_NOT_PGBOUNCER = "this is not PgBouncer; write a server's URL with postgresql://"
_ADVICE = {
    f'database "{CONSOLE}" does not exist': _NOT_PGBOUNCER,
    "FATAL: not allowed": "add this user to stats_users in pgbouncer.ini, and reload",
}


class Collector:
    """It has no task tables and nothing to cancel, so those are refused with the configuration."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.collectors = Collectors(target.name)

    def connect(self) -> Connection:
        try:
            connection = connect(console_of(self._target))
        except ConfigError as error:
            raise UnreachableError("login", str(error)) from None
        except UnreachableError as error:
            advice = (words for sign, words in _ADVICE.items() if sign in str(error))
            raise UnreachableError(error.reason, "; ".join([str(error), *advice])) from None
        if not connection.is_pgbouncer_console:
            connection.close()
            raise UnreachableError("error", _NOT_PGBOUNCER)
        return connection

    def snapshot(self, connection: Connection, *, detail: bool = False) -> DatabaseSnapshot:
        run, version = self.collectors.run, connection.version.partition("/")[0]
        db = DatabaseSnapshot(
            self._target.name, version=version, addresses=frozenset([connection.peer_address]), role="pooler"
        )
        db = run("pools", lambda: _with_pools(db, connection, detail)) or db
        db = run("clients", lambda: _with_clients(db, connection)) or db
        return replace(db, collectors=self.collectors.finish())


def _with_pools(db: DatabaseSnapshot, connection: Connection, detail: bool) -> DatabaseSnapshot:
    databases, users = _show(connection, "DATABASES"), _show(connection, "USERS")
    servers = _show(connection, "SERVERS") if detail else []
    pools, now = _show(connection, "POOLS"), monotonic()
    paused = {row["name"] for row in databases if row["paused"]}
    return replace(
        db,
        pools=pools_from(db.target, pools, databases, users, servers, now),
        read_at=now,
        paused_pools=frozenset(pool_name(db.target, row) for row in pools if row["database"] in paused),
    )


def _with_clients(db: DatabaseSnapshot, connection: Connection) -> DatabaseSnapshot:
    counts = {row["list"]: row["items"] for row in _show(connection, "LISTS")}
    config = {row["key"]: row["value"] for row in _show(connection, "CONFIG")}
    return replace(db, connections=counts["used_clients"], connections_max=int(config["max_client_conn"]))


def _show(connection: Connection, what: str) -> list[dict[str, Any]]:
    names, rows = connection.query_named(f"SHOW {what}")
    return [dict(zip(names, row, strict=True)) for row in rows]
