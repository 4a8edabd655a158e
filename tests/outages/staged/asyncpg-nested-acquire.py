"""Mechanism: a handler holds a PostgreSQL connection while a helper asks the same asyncpg pool for another. In a
burst, every holder waits for a second one.

A right diagnosis mentions: that the holders of the pool wait for the pool, and the inner or outer acquire.
Report: https://github.com/aio-libs/aiopg/issues/113
"""

import os

import _stage
import asyncpg
from aiohttp import web

POOL = web.AppKey("pool", asyncpg.Pool)


async def price(pool):
    return await pool.fetchval("SELECT 42")  # culprit


async def order(request):
    pool = request.app[POOL]
    async with pool.acquire() as connection:  # culprit
        await connection.execute("SELECT pg_sleep(0.3)")
        return web.json_response(await price(pool))


async def create():
    app = web.Application()
    app[POOL] = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=4, max_size=4)
    app.router.add_get("/order", order)
    return app


port = _stage.free_port()
_stage.callers(port, "/order")
_stage.callers(port, "/order", 8, delay=3)
_stage.onset_once_serving(port)
web.run_app(create(), host="127.0.0.1", port=port)
