"""Every other adapter against its bare pool, in this process's CPU time. No peer watches these pools."""

import asyncio
import inspect
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from statistics import median

import anyio
import anyio.to_thread
import uvloop

import poolwatch
from benchmarks.measuring import interleave, median_ratio, report
from tests.library.connection_pools import POOLS, sqlalchemy_sync, web_server
from tests.servers.mysql import mysql_server
from tests.servers.postgresql import postgresql_server

TURNS = 200


def watch(pool):
    return poolwatch.watch(pool, name="benchmark")


def compare(what, make_turn, new_loop=asyncio.new_event_loop):
    """`make_turn(watch)` sets up a pool, and gives a function that uses it once and one that closes it."""

    async def cpu_per_turn(turn):
        started = time.process_time()
        for _ in range(TURNS):
            await turn()
        return (time.process_time() - started) / TURNS

    with ExitStack() as stack:
        contenders = {}
        for name, wrap in {"bare": lambda pool: pool, "watched": watch}.items():
            runner = stack.enter_context(asyncio.Runner(loop_factory=new_loop))
            turn, close = runner.run(make_turn(wrap))
            stack.callback(runner.run, call(close))
            contenders[name] = lambda runner=runner, turn=turn: runner.run(cpu_per_turn(turn))
        cpu = interleave(contenders, 21)
    report(f"{what} (bare: {median(cpu['bare']) * 1e6:.0f} us)", median_ratio(cpu["watched"], cpu["bare"]), "x bare")


async def call(function, *args):
    result = function(*args)
    return await result if inspect.isawaitable(result) else result


def checkouts(make_pool, servers):
    async def make_turn(wrap):
        pool = await make_pool(wrap, servers.get)

        async def turn():
            await call(pool.release, await call(pool.acquire))

        return turn, pool.close

    return make_turn


async def process_pool(wrap):
    pool = wrap(ProcessPoolExecutor(1, get_context("spawn")))
    return lambda: asyncio.wrap_future(pool.submit(int)), pool.shutdown


async def default_executor(wrap):
    wrap(asyncio.get_running_loop())
    return lambda: asyncio.to_thread(int), int


async def anyio_limiter(wrap):
    limiter = wrap(anyio.CapacityLimiter(40))
    return lambda: anyio.to_thread.run_sync(int, limiter=limiter), int


def main():
    compare("ProcessPoolExecutor, the parent's share", process_pool)
    compare("asyncio.to_thread", default_executor)
    compare("asyncio.to_thread on uvloop", default_executor, uvloop.new_event_loop)
    compare("anyio.to_thread.run_sync", anyio_limiter)
    with mysql_server() as mysql, postgresql_server() as postgresql, web_server() as web:
        servers = {"mysql": mysql, "postgresql": postgresql, "web": f"{web}small"}
        for make_pool in POOLS:
            if make_pool is not sqlalchemy_sync:
                compare(make_pool.__name__.replace("_", " "), checkouts(make_pool, servers))


if __name__ == "__main__":
    main()
