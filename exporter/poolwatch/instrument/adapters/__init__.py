"""One file per library. Each has `attach(pool) -> Ledgers`, and is imported only when its pool is watched."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.ledger import Ledger

Ledgers = Sequence[Ledger[Any]]

# By top-level package and class name, so that recognising a pool imports nothing.
_ADAPTERS = {
    ("concurrent", "ThreadPoolExecutor"): "thread_pool",
    ("concurrent", "ProcessPoolExecutor"): "process_pool",
    ("asyncio", "BaseEventLoop"): "event_loop",
    ("uvloop", "Loop"): "event_loop",
    ("anyio", "CapacityLimiter"): "anyio",
    ("gunicorn", "ThreadWorker"): "gunicorn",
    ("sqlalchemy", "Engine"): "sqlalchemy",
    ("sqlalchemy", "AsyncEngine"): "sqlalchemy",
    ("sqlalchemy", "Pool"): "sqlalchemy",
    ("dbutils", "PooledDB"): "dbutils",
    ("aiomysql", "Pool"): "aiomysql",
    ("psycopg_pool", "ConnectionPool"): "psycopg_pool",
    ("psycopg_pool", "AsyncConnectionPool"): "psycopg_pool",
    ("asyncpg", "Pool"): "asyncpg",
    ("aiohttp", "ClientSession"): "aiohttp",
    ("aiohttp", "BaseConnector"): "aiohttp",
    ("httpx", "Client"): "httpx",
    ("httpx", "AsyncClient"): "httpx",
}


def attach(pool: object) -> Ledgers:
    for kind in type(pool).__mro__:
        if adapter := _ADAPTERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            try:
                module = import_module(f"{__name__}.{adapter}")
            except (ImportError, AttributeError) as error:
                raise UnsupportedPoolError(f"cannot watch this version of {kind.__module__}: {error}") from error
            ledgers: Ledgers = module.attach(pool)
            return ledgers
    # Only its type is named: its repr may hold a password.
    given = (
        f"the class {pool.__name__}" if isinstance(pool, type) else f"a {type(pool).__module__}.{type(pool).__name__}"
    )
    supported = ", ".join(f"{package} {name}" for package, name in _ADAPTERS)
    raise UnsupportedPoolError(
        f"cannot watch {given}. Pass an instance of one of these: {supported}."
        " For a pool of your own, use poolwatch.ExecutorMeter or poolwatch.ConnectionPoolMeter."
    )
