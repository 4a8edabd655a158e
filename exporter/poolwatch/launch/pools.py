"""Watches each supported pool as it is made, by wrapping the constructors of libraries that the program imports."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import TYPE_CHECKING, Any

from poolwatch.launch.naming import chosen, database, database_in, module_of, place, plain
from poolwatch.prefork.faults import tell_once

if TYPE_CHECKING:
    from poolwatch.instrument.books import Books

GetBooks = Callable[[], "Books"]
# From a pool and the frame that made it: its name; None to name it for that place; or False to leave it alone.
Namer = Callable[[Any, FrameType], str | bool | None]

# poolwatch's own endpoint, and gunicorn's control socket.
_NOT_THE_PROGRAMS = ("poolwatch.web.", "poolwatch.databases.", "gunicorn.ctl.")


def _watch(books: GetBooks, pool: Any, namer: Namer, maker: FrameType) -> None:
    kind = type(pool)
    try:
        if module_of(maker) == "asgiref.sync" and maker.f_code.co_name == "__call__":
            from poolwatch.launch.asgiref import watch_as_one

            watch_as_one(pool, books())
            return
        name, where = namer(pool, maker), place(maker)
        if name is False or any(one.startswith(_NOT_THE_PROGRAMS) for one in (module_of(maker), where or "")):
            return
        target = books()
        for ledger in _ledgers(pool):
            target.add(ledger, str(name or where or kind.__module__.partition(".")[0]), provisional=True)
    except Exception as error:
        tell_once(f"cannot watch a {kind.__module__}.{kind.__name__}", error)


def _ledgers(pool: Any) -> Any:
    from poolwatch.instrument.adapters import attach

    if hasattr(pool, "_default_executor"):
        # asyncio's loop. Its executor is watched if it comes to make one: an early one costs each loop a thread.
        from poolwatch.instrument.hooking import once
        from poolwatch.instrument.loop_ledger import LoopLedger

        return [once(LoopLedger)(pool)]
    return attach(pool)


def _wrap(kind: Any, books: GetBooks, namer: Namer) -> None:
    construct = kind.__init__

    @wraps(construct)
    def construct_and_watch(pool: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(pool, *args, **kwargs)
        _watch(books, pool, namer, sys._getframe().f_back or sys._getframe())

    kind.__init__ = construct_and_watch


def _constructors(namer: Namer, *classes: str) -> Callable[[GetBooks, Any], None]:
    def hook(books: GetBooks, module: Any) -> None:
        for name in classes:
            _wrap(getattr(module, name), books, namer)

    return hook


def _sqlalchemy_constructor(namer: Namer, name: str) -> Callable[[GetBooks, Any], None]:
    """create_engine sorts its arguments by reading each constructor's code, so the wrapper must have the same ones."""

    def hook(books: GetBooks, module: Any) -> None:
        def construct_and_watch(construct: Callable[..., None], pool: Any, /, *args: Any, **kwargs: Any) -> None:
            construct(pool, *args, **kwargs)
            _watch(books, pool, namer, sys._getframe(2))

        kind = getattr(module, name)
        kind.__init__ = sys.modules["sqlalchemy.util"].decorator(construct_and_watch)(kind.__init__)

    return hook


def _unnamed(pool: Any, maker: FrameType) -> None:
    return None


def _loop(loop: Any, maker: FrameType) -> str | None:
    threading = sys.modules["threading"]
    return "main" if threading.get_ident() == threading.main_thread().ident else None


def _engine(engine: Any, maker: FrameType) -> str | None:
    name = engine.url.database
    if name and engine.url.drivername.startswith("sqlite"):
        name = chosen(os.path.basename(name))
    return chosen(engine.pool.logging_name) or chosen(engine.logging_name) or plain(name)


def _bare_pool(pool: Any, maker: FrameType) -> str | bool | None:
    # One that SQLAlchemy makes is an engine's, and takes its name from that.
    return False if module_of(maker).startswith("sqlalchemy.") else chosen(pool.logging_name)


def _psycopg(pool: Any, maker: FrameType) -> str | None:
    settings = pool.kwargs if isinstance(pool.kwargs, dict) else {}
    return chosen(pool.name) or database(settings) or database_in(pool.conninfo)


def _asyncpg(pool: Any, maker: FrameType) -> str | None:
    return database(pool._connect_kwargs) or database_in(next(iter(pool._connect_args), None))


def _dbutils(pool: Any, maker: FrameType) -> str | None:
    return database(pool._kwargs) or database_in(next(iter(pool._args), None))


def _httpx(client: Any, maker: FrameType) -> bool | None:
    return None if hasattr(client._transport, "_pool") else False  # A mock or in-process transport has none.


def _default_limiter(limiter: Any, maker: FrameType) -> str | bool:
    return maker.f_code.co_name == "current_default_thread_limiter" and "anyio"


def _other_limiters(books: GetBooks, module: Any) -> None:
    """A limiter may be a mere semaphore, so it is a pool only once it is given to `to_thread.run_sync`."""
    run_sync = module.run_sync

    def namer(limiter: Any, caller: FrameType) -> bool | None:
        # FastAPI makes one for each dependency's exit, just so that it need not queue.
        return False if module_of(caller).startswith("fastapi.") or "trio" in type(limiter).__module__ else None

    @wraps(run_sync)
    async def watch_and_run(*args: Any, **options: Any) -> Any:
        if limiter := options.get("limiter"):
            _watch(books, limiter, namer, sys._getframe().f_back or sys._getframe())
        return await run_sync(*args, **options)

    module.run_sync = watch_and_run


HOOKS: dict[str, Callable[[GetBooks, Any], None]] = {
    "concurrent.futures.thread": _constructors(lambda pool, _: chosen(pool._thread_name_prefix), "ThreadPoolExecutor"),
    "concurrent.futures.process": _constructors(_unnamed, "ProcessPoolExecutor"),
    "asyncio.unix_events": _constructors(_loop, "SelectorEventLoop"),
    "uvloop": _constructors(_loop, "Loop"),
    "anyio._backends._asyncio": _constructors(_default_limiter, "CapacityLimiter"),
    "anyio.to_thread": _other_limiters,
    "sqlalchemy.engine.base": _sqlalchemy_constructor(_engine, "Engine"),
    "sqlalchemy.pool.impl": _sqlalchemy_constructor(_bare_pool, "QueuePool"),
    "dbutils.pooled_db": _constructors(_dbutils, "PooledDB"),
    "aiomysql.pool": _constructors(lambda pool, _: database(pool._conn_kwargs), "Pool"),
    "psycopg_pool": _constructors(_psycopg, "ConnectionPool", "AsyncConnectionPool"),
    "asyncpg.pool": _constructors(_asyncpg, "Pool"),
    "aiohttp.connector": _constructors(_unnamed, "BaseConnector"),
    "httpx": _constructors(_httpx, "Client", "AsyncClient"),
}
