"""The console's listings, as connection pools. Pure. Columns come and go between versions, so they go by name."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from poolwatch.databases.pgbouncer.settings import CONSOLE
from poolwatch.model.application import Checkout, ConnectionPoolSnapshot, ServerSession
from poolwatch.model.labels import MAX_NAMES, OTHER
from poolwatch.model.merging import merge_by_name

Rows = Sequence[Mapping[str, Any]]


def pool_name(target: str, row: Mapping[str, Any]) -> str:
    return f"{target}/{row['database']}/{row['user']}"


def pools_from(
    target: str, pools: Rows, databases: Rows, users: Rows, servers: Rows, now: float
) -> tuple[ConnectionPoolSnapshot, ...]:
    """The busiest keep their names."""
    database_of, user_of = ({row["name"]: row for row in rows} for rows in (databases, users))
    checkouts = defaultdict(list)
    for server in servers:
        if server["state"] == "active":
            far_end = ServerSession(_address(server, database_of.get(server["database"], {})), server["remote_pid"])
            checkouts[pool_name(target, server)].append(Checkout(now, "", far_end))

    found = []
    for row in (one for one in pools if one["database"] != CONSOLE):
        name, in_use, waiters = pool_name(target, row), row["sv_active"], row["cl_waiting"]
        size = _size(database_of.get(row["database"], {}), user_of.get(row["user"], {}))
        pool = ConnectionPoolSnapshot(
            name,
            members=1,
            serves="database",
            in_use=in_use,
            idle=row["sv_idle"] + row["sv_used"] + row["sv_tested"],
            max_size=size,
            utilization=min(in_use / size, 1.0) if size else None,
            waiters=waiters,
            oldest_waiter_at=now - row["maxwait"] - row["maxwait_us"] / 1e6 if waiters else None,
            checkouts=tuple(checkouts[name]),
        )
        found.append(pool)
    found.sort(key=lambda pool: (-pool.waiters, -pool.in_use, pool.name))
    return merge_by_name([*found[:MAX_NAMES], *(replace(one, name=f"{target}/{OTHER}") for one in found[MAX_NAMES:])])


def _size(database: Mapping[str, Any], user: Mapping[str, Any]) -> int | None:
    """A user's settings, where the version has them, win over the database's. 0 is no limit."""

    def setting(*names: str) -> int:
        values = (str(row.get(name, "")).strip() for row in (user, database) for name in names)
        return next((int(value) for value in values if value.isdigit()), 0)

    size = setting("pool_size")
    with_reserve = size and size + setting("reserve_pool_size", "reserve_pool")
    return min(filter(None, (with_reserve, setting("max_connections"), setting("max_user_connections"))), default=None)


def _address(server: Mapping[str, Any], database: Mapping[str, Any]) -> str:
    if server["addr"] != "unix":
        return f"{server['addr']}:{server['port']}"
    return os.path.realpath(f"{database['host']}/.s.PGSQL.{server['port']}") if database.get("host") else ""
