"""Every kind of connection pool, made real with room for two, behind one small interface."""

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import aiohttp
import aiomysql
import asyncpg
import django.conf
import django.db
import httpx
import httpx2
import psycopg2.pool
import psycopg_pool
import pymysql
import redis
import requests
import urllib3
from dbutils.pooled_db import PooledDB
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine

import poolwatch
from tests.servers.mysql import APP_PASSWORD

SIZE = 2


@dataclass
class Pool:
    """Its functions may be plain or async."""

    acquire: Callable
    release: Callable
    close: Callable
    time_out: Callable | None  # An acquire that soon gives up, where there is a maximum.
    session_id: Callable | None = None  # As the server itself tells it.
    waits: bool = True  # Otherwise it refuses at once when it is full.


class _Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        # Too large for a client to buffer, so its connection stays taken until the body is read.
        body = bytes(2_000_000 if self.path == "/" else 2)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Page) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/"
        server.shutdown()


def _login(mysql):
    return {"host": "127.0.0.1", "port": mysql.port, "user": "app", "password": APP_PASSWORD}


@contextmanager
def _briefly(target, attribute, value):
    before = getattr(target, attribute)
    setattr(target, attribute, value)
    try:
        yield
    finally:
        setattr(target, attribute, before)


async def sqlalchemy_sync(watch, server):
    url = server("mysql").app_url.replace("mysql:", "mysql+pymysql:")
    engine = watch(create_engine(url, pool_size=1, max_overflow=SIZE - 1))

    def time_out():
        with _briefly(engine.pool, "_timeout", 0.05):
            engine.connect()

    return Pool(
        lambda: engine.connect(),
        lambda connection: connection.close(),
        engine.dispose,
        time_out,
        lambda connection: connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar(),
    )


async def sqlalchemy_async(watch, server):
    url = server("postgresql").app_url.replace("postgresql:", "postgresql+asyncpg:")
    engine = watch(create_async_engine(url, pool_size=SIZE, max_overflow=0))

    async def acquire():
        return await engine.connect()

    async def time_out():
        with _briefly(engine.pool, "_timeout", 0.05):
            await engine.connect()

    async def release(connection):
        await connection.close()

    async def session_id(connection):
        return (await connection.exec_driver_sql("SELECT pg_backend_pid()")).scalar()

    return Pool(acquire, release, engine.dispose, time_out, session_id)


async def dbutils(watch, server):
    pool = watch(PooledDB(pymysql, maxconnections=SIZE, blocking=True, **_login(server("mysql"))))

    def time_out():
        with _briefly(pool, "_blocking", False):
            pool.connection()

    def session_id(connection):
        with connection.cursor() as cursor:
            cursor.execute("SELECT CONNECTION_ID()")
            return cursor.fetchone()[0]

    return Pool(lambda: pool.connection(), lambda connection: connection.close(), pool.close, time_out, session_id)


async def aiomysql_pool(watch, server):
    pool = watch(await aiomysql.create_pool(1, SIZE, autocommit=True, **_login(server("mysql"))))

    async def acquire():
        return await pool.acquire()

    async def release(connection):
        await pool.release(connection)

    async def time_out():
        await asyncio.wait_for(acquire(), 0.05)

    async def session_id(connection):
        async with connection.cursor() as cursor:
            await cursor.execute("SELECT CONNECTION_ID()")
            return (await cursor.fetchone())[0]

    return Pool(acquire, release, pool.clear, time_out, session_id)


async def psycopg_sync(watch, server):
    pool = watch(psycopg_pool.ConnectionPool(server("postgresql").app_url, min_size=1, max_size=SIZE, open=False))
    pool.open()
    return Pool(
        lambda: pool.getconn(),
        pool.putconn,
        pool.close,
        lambda: pool.getconn(0.05),
        lambda connection: connection.execute("SELECT pg_backend_pid()").fetchone()[0],
    )


async def psycopg_async(watch, server):
    pool = watch(psycopg_pool.AsyncConnectionPool(server("postgresql").app_url, min_size=1, max_size=SIZE, open=False))
    await pool.open()

    async def acquire():
        return await pool.getconn()

    async def time_out():
        await pool.getconn(0.05)

    async def session_id(connection):
        return (await (await connection.execute("SELECT pg_backend_pid()")).fetchone())[0]

    return Pool(acquire, pool.putconn, pool.close, time_out, session_id)


async def psycopg2_threaded(watch, server, kind=psycopg2.pool.ThreadedConnectionPool):
    pool = watch(kind(1, SIZE, server("postgresql").app_url))
    return Pool(lambda: pool.getconn(), pool.putconn, pool.closeall, pool.getconn, _backend_pid, waits=False)


async def psycopg2_simple(watch, server):
    return await psycopg2_threaded(watch, server, psycopg2.pool.SimpleConnectionPool)


def _backend_pid(connection):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


def django_settings(url, **more):
    parts = urlsplit(url)
    login = {"HOST": parts.hostname, "PORT": parts.port, "USER": parts.username, "PASSWORD": parts.password}
    return {"ENGINE": f"django.db.backends.{parts.scheme}", "NAME": parts.path[1:], **login, **more}


def django_alias(settings):
    """Gives this process's Django one more database."""
    if not django.conf.settings.configured:
        django.conf.settings.configure()
        django.setup()
    databases = django.db.connections
    alias = f"db{len(databases.settings)}"
    databases.settings[alias] = databases.configure_settings({"default": settings})["default"]
    return alias


async def django_database(watch, server):
    alias = django_alias(django_settings(server("postgresql").app_url, AUTOCOMMIT=False))
    watch(django.db.connections[alias])

    def acquire():
        connection = django.db.connections.create_connection(alias)
        connection.inc_thread_sharing()
        connection.cursor().execute("SELECT 1")
        return connection

    return Pool(acquire, lambda connection: connection.close(), lambda: None, None, _backend_pid)


async def asyncpg_pool(watch, server):
    pool = watch(await asyncpg.create_pool(server("postgresql").app_url, min_size=1, max_size=SIZE))

    async def acquire():
        return await pool.acquire()

    async def time_out():
        await pool.acquire(timeout=0.05)

    async def session_id(connection):
        return await connection.fetchval("SELECT pg_backend_pid()")

    return Pool(acquire, pool.release, pool.close, time_out, session_id)


async def aiohttp_session(watch, server):
    session, url = watch(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=SIZE))), server("web")

    async def acquire():
        return await session.get(url)

    async def time_out():
        await session.get(url, timeout=aiohttp.ClientTimeout(connect=0.05))

    return Pool(acquire, aiohttp.ClientResponse.read, session.close, time_out)


def _httpx_options(httpx):
    return {"limits": httpx.Limits(max_connections=SIZE), "timeout": 60, "trust_env": False}


async def httpx_sync(watch, server, httpx=httpx):
    client, url = watch(httpx.Client(**_httpx_options(httpx))), server("web")
    return Pool(
        lambda: client.send(client.build_request("GET", url), stream=True),
        httpx.Response.read,
        client.close,
        lambda: client.get(url, timeout=httpx.Timeout(60, pool=0.05)),
    )


async def httpx_async(watch, server, httpx=httpx):
    client, url = watch(httpx.AsyncClient(**_httpx_options(httpx))), server("web")

    async def acquire():
        return await client.send(client.build_request("GET", url), stream=True)

    async def time_out():
        await client.get(url, timeout=httpx.Timeout(60, pool=0.05))

    return Pool(acquire, httpx.Response.aread, client.aclose, time_out)


async def httpx2_sync(watch, server):
    return await httpx_sync(watch, server, httpx2)


async def httpx2_async(watch, server):
    return await httpx_async(watch, server, httpx2)


async def urllib3_blocking(watch, server):
    url = server("web")
    pool = watch(urllib3.connection_from_url(url, maxsize=SIZE, block=True))
    return Pool(
        lambda: pool.request("GET", "/", preload_content=False),
        urllib3.HTTPResponse.read,
        pool.close,
        lambda: pool.request("GET", "/", pool_timeout=0.05),
    )


async def requests_session(watch, server):
    session, url = watch(requests.Session()), server("web")
    session.trust_env = False
    return Pool(lambda: session.get(url, stream=True), requests.Response.close, session.close, None)


async def redis_sync(watch, server, kind=redis.ConnectionPool):
    pool = watch(kind.from_url(server("redis").url, max_connections=SIZE))
    waits = hasattr(pool, "timeout")

    def time_out():
        with _briefly(pool, "timeout", 0.05) if waits else nullcontext():
            pool.get_connection()

    return Pool(lambda: pool.get_connection(), pool.release, pool.disconnect, time_out, waits=waits)


async def redis_sync_blocking(watch, server):
    return await redis_sync(watch, server, redis.BlockingConnectionPool)


async def redis_async(watch, server, kind=redis.asyncio.ConnectionPool):
    pool = watch(kind.from_url(server("redis").url, max_connections=SIZE))
    waits = hasattr(pool, "timeout")

    async def acquire():
        return await pool.get_connection()

    async def time_out():
        with _briefly(pool, "timeout", 0.05) if waits else nullcontext():
            await pool.get_connection()

    return Pool(acquire, pool.release, pool.disconnect, time_out, waits=waits)


async def redis_async_blocking(watch, server):
    return await redis_async(watch, server, redis.asyncio.BlockingConnectionPool)


def own_pool(registry):
    free = queue.SimpleQueue()
    meter = poolwatch.ConnectionPoolMeter(
        "main", max_size=SIZE, idle=free.qsize, timeout_errors=(queue.Empty,), registry=registry
    )
    for _ in range(SIZE):
        free.put([])
        meter.opened()

    def release(connection):
        meter.release(connection)
        free.put(connection)

    def close():
        while not free.empty():
            free.get()
            meter.closed()

    return Pool(lambda: meter.acquire(free.get), release, close, lambda: meter.acquire(free.get, timeout=0.05))


POOLS = (
    sqlalchemy_sync,
    sqlalchemy_async,
    dbutils,
    aiomysql_pool,
    psycopg_sync,
    psycopg_async,
    psycopg2_threaded,
    psycopg2_simple,
    asyncpg_pool,
    aiohttp_session,
    httpx_sync,
    httpx_async,
    httpx2_sync,
    httpx2_async,
    urllib3_blocking,
    redis_sync,
    redis_sync_blocking,
    redis_async,
    redis_async_blocking,
)
UNLIMITED_POOLS = (django_database, requests_session)
