"""Each program prints what it can tell of its libraries, and must print the same under `run`."""

import subprocess
import sys

import pytest

from tests.run.services import finished, under_run, write_script

PROGRAMS = {
    "types and pickles": """
        import copy, inspect, os, pickle, signal, sqlite3
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        from multiprocessing.pool import ThreadPool
        import psycopg2.pool, psycopg_pool, redis, sqlalchemy, urllib3
        from dbutils.pooled_db import PooledDB
        pools = {
            sqlalchemy.QueuePool: sqlalchemy.create_engine("sqlite:///unused.db").pool,
            ThreadPoolExecutor: ThreadPoolExecutor(initializer=int),
            ProcessPoolExecutor: ProcessPoolExecutor(),
            PooledDB: PooledDB(sqlite3),
            psycopg_pool.ConnectionPool: psycopg_pool.ConnectionPool(open=False),
            psycopg2.pool.ThreadedConnectionPool: psycopg2.pool.ThreadedConnectionPool(0, 1),
            redis.BlockingConnectionPool: redis.BlockingConnectionPool(),
            urllib3.PoolManager: urllib3.PoolManager(),
            urllib3.HTTPConnectionPool: urllib3.HTTPConnectionPool("127.0.0.1"),
            ThreadPool: ThreadPool(1),
        }
        for kind, pool in pools.items():
            print(type(pool) is kind, pickle.dumps(type(pool)), kind.__subclasses__(), sorted(vars(pool)))
        print(len(pools[sqlalchemy.QueuePool].dispatch.connect), pickle.dumps(ThreadPoolExecutor.submit))
        for function in (os._exit, os.execv, signal.raise_signal):
            holder = type("Holder", (), {"function": function})
            print(function, pickle.dumps(function), copy.deepcopy(function) is function, holder().function is function)
            print(inspect.isbuiltin(function), function.__name__, function.__module__, function.__doc__)
        print(inspect.signature(os._exit), os.execve in os.supports_fd)
    """,
    "signatures": """
        import asyncio, concurrent.futures as futures, inspect, re, sqlite3
        import aiohttp.web, aiomysql, anyio._backends._asyncio as backends, asyncpg, fastapi, flask, httpx
        import psycopg_pool, sqlalchemy, starlette.routing
        from dbutils.pooled_db import PooledDB
        from django.core.handlers import asgi, base, wsgi
        import httpx2, multiprocessing.pool as multi, psycopg2.pool, redis, urllib3
        from django.db import transaction
        from django.db.backends.sqlite3.base import BaseDatabaseWrapper, DatabaseWrapper
        DatabaseWrapper({}), psycopg2.pool.SimpleConnectionPool(0, 1), redis.Redis(), urllib3.PoolManager()
        multi.ThreadPool(1).terminate()
        async def use_each():
            futures.ThreadPoolExecutor(), futures.ProcessPoolExecutor(), sqlalchemy.create_engine("sqlite://")
            PooledDB(sqlite3), psycopg_pool.ConnectionPool(open=False), asyncpg.create_pool(), httpx.Client()
            await aiomysql.create_pool(0), await aiohttp.ClientSession().close()
        asyncio.run(use_each())
        for kind in (
            futures.ThreadPoolExecutor, futures.ProcessPoolExecutor, futures.Future, asyncio.SelectorEventLoop,
            aiohttp.BaseConnector, aiohttp.web.Application, aiomysql.Pool, backends.AsyncIOBackend, asyncpg.Pool,
            fastapi.routing.APIRoute, flask.Flask, httpx.Client, psycopg_pool.ConnectionPool, sqlalchemy.Engine,
            psycopg_pool.AsyncConnectionPool, sqlalchemy.Pool, sqlalchemy.QueuePool, starlette.routing.Route, PooledDB,
            fastapi.FastAPI.__base__, asgi.ASGIHandler, base.BaseHandler, wsgi.WSGIHandler, BaseDatabaseWrapper,
            transaction.Atomic, psycopg2.pool.SimpleConnectionPool, psycopg2.pool.ThreadedConnectionPool,
            httpx2.Client, multi.Pool, multi.ApplyResult, multi.MapResult, multi.IMapIterator, redis.Redis,
            redis.ConnectionPool, redis.BlockingConnectionPool, redis.asyncio.ConnectionPool, redis.asyncio.Redis,
            urllib3.PoolManager, urllib3.HTTPConnectionPool, urllib3.HTTPResponse, urllib3.connection.HTTPConnection,
        ):
            for name, function in vars(kind).items():
                if inspect.isfunction(function := getattr(function, "__func__", function)):
                    facts = (function.__qualname__, inspect.iscoroutinefunction(function), function.__doc__)
                    print(re.sub("0x[0-9a-f]+", "", repr((name, inspect.getfullargspec(function), facts))))
    """,
    "mocks": """
        from concurrent.futures import ThreadPoolExecutor
        from unittest import mock
        pool = ThreadPoolExecutor(1, initializer=int)
        for options in ({}, {"autospec": True}):
            with mock.patch.object(ThreadPoolExecutor, "submit", return_value="mocked", **options) as submit:
                print(pool.submit(int), submit.call_count)
        print(pool.submit(int).result())
    """,
    "tracebacks and warnings": """
        import traceback, warnings
        from concurrent.futures import ThreadPoolExecutor
        import sqlalchemy
        class Queue:
            def put(self, item):
                warnings.warn("this is the caller's line", stacklevel=3)
        open("broken.py", "w").write("1 / 0")
        engine = sqlalchemy.create_engine("sqlite:////no/such/folder/shop.db")
        for call in (
            lambda: ThreadPoolExecutor(0),
            lambda: ThreadPoolExecutor(wrong=1),
            lambda: ThreadPoolExecutor(1).submit(int, "x").result(),
            engine.connect,
            lambda: __import__("broken"),
        ):
            try:
                call()
            except Exception:
                traceback.print_exc()
        pool = ThreadPoolExecutor(1)
        pool._work_queue, pool._adjust_thread_count = Queue(), int
        pool.submit(int)
    """,
    "Django's connections": """
        import gc, threading, traceback, weakref, django.conf
        from django.db import connection, connections, transaction
        django.conf.settings.configure(DATABASES={
            name: {"ENGINE": "django.db.backends.sqlite3", "NAME": path}
            for name, path in (("default", "shop.db"), ("absent", "/no/such/folder/shop.db"))
        })
        django.setup()
        gc.disable()
        def abandon():
            transaction.set_autocommit(False)
            connection.cursor().execute("SELECT 1")
            weakref.finalize(connections["default"], print, "collected")
        (thread := threading.Thread(target=abandon)).start(), thread.join()
        print("collecting"), gc.collect(), print("done")
        with transaction.atomic():
            for call in (transaction.commit, transaction.atomic("absent").__enter__):
                try:
                    call()
                except Exception:
                    traceback.print_exc()
        print(sorted(vars(connections["default"])), connection.execute_wrappers)
        print(len(django.db.backends.signals.connection_created.receivers))
        transaction.atomic().__enter__()
    """,
    "urllib3 and redis-py": """
        import asyncio, gc, logging, re, socket, threading, traceback, warnings, weakref, redis, urllib3
        logging.basicConfig(format="%(funcName)s:%(lineno)d %(message)s")
        warnings.simplefilter("always", DeprecationWarning)
        server, answered = socket.create_server(("127.0.0.1", 0)), []
        def answer():
            while True:
                answered.append(server.accept()[0])
                answered[-1].recv(4096), answered[-1].send(b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nok")
        threading.Thread(target=answer, daemon=True).start()
        gc.disable()
        def stream(block):
            pool = urllib3.HTTPConnectionPool(*server.getsockname(), block=block)
            return pool, lambda: pool.request("GET", "/", preload_content=False, pool_timeout=0.01)
        pool, get = stream(block=False)
        [one.read() for one in (get(), get())]
        pool, get = stream(block=True)
        response = get()
        for part in (response, response.connection, response.connection.sock):
            weakref.finalize(part, print, "collected", type(part))
        del response, part
        print("dropped")
        nowhere = {"path": "absent.sock", "max_connections": 1}
        for call in (
            get,
            lambda: redis.ConnectionPool(redis.UnixDomainSocketConnection, **nowhere).get_connection("deprecated"),
            lambda: asyncio.run(redis.asyncio.from_url("unix:///absent.sock").ping()),
        ):
            try:
                call()
            except Exception:
                print(re.sub(r"port=\\d+", "", traceback.format_exc()))
        print(redis.ConnectionPool().release(None))
        left_open = stream(block=False)[1]()
    """,
    "multiprocessing's pools": """
        import multiprocessing.pool, traceback, warnings
        def warn(text):
            warnings.warn(text, stacklevel=2)
        def numbers():
            yield from ("1", "2")
            raise KeyError("no more")
        if __name__ == "__main__":
            for pool in (multiprocessing.Pool(1), multiprocessing.pool.ThreadPool(1)):
                with pool:
                    print(pool.starmap(pow, [(2, 3)] * 3), pool.apply(int, ["f"], {"base": 16}), pool.apply(warn, "w"))
                    for call in (
                        lambda: pool.apply(int, "x"),
                        lambda: pool.apply(None),
                        lambda: pool.map(int, "1x"),
                        lambda: list(pool.imap(int, numbers())),
                        lambda: (pool.close(), pool.apply(int)),
                    ):
                        try:
                            call()
                        except Exception:
                            traceback.print_exc()
    """,
    "the environ and the scope": """
        import asyncio, copy, json, flask, fastapi
        from starlette.routing import Mount
        app = flask.Flask(__name__)
        @app.get("/")
        def index():
            environ = {key: value for key, value in flask.request.environ.items() if not key.startswith("werkzeug")}
            print(sorted(copy.deepcopy({**environ, "wsgi.errors": None})))
            return ""
        app.test_client().get("/")
        inner = fastapi.FastAPI()
        @inner.get("/")
        async def root(request: fastapi.Request):
            print(sorted(request.scope))
        async def send(message): pass
        scope = {"type": "http", "method": "GET", "path": "/in/", "headers": [], "query_string": b""}
        asyncio.run(fastapi.FastAPI(routes=[Mount("/in", inner)])(scope, None, send))
    """,
    "an event loop's queues": """
        import asyncio
        loop = asyncio.new_event_loop()
        print(len(loop._ready), len(loop._scheduled))
        loop.run_until_complete(asyncio.sleep(1.2))
        print(len(loop._scheduled), loop._default_executor)
        loop.close()
    """,
    "descriptor numbers": """
        import os
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor(1).submit(int).result()
        print(os.pipe())
    """,
}


def assert_same(command, folder):
    bare, watched = (finished([*prefix, *command], folder, cwd=folder) for prefix in ([], under_run()))

    assert (bare.returncode, watched.returncode) == (0, 0), watched.stderr
    assert bare.stdout or bare.stderr
    assert watched.stdout.splitlines() == bare.stdout.splitlines()
    assert watched.stderr == bare.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_cannot_tell(name, tmp_path):
    assert_same([sys.executable, write_script(tmp_path, PROGRAMS[name])], tmp_path)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_process_pools_children_need_no_poolwatch(method, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty"], check=True)
    source = f"""
        import multiprocessing, os
        from concurrent.futures import ProcessPoolExecutor
        if __name__ == "__main__":
            os.environ["PYTHONPATH"] = "."
            with ProcessPoolExecutor(1, multiprocessing.get_context("{method}")) as pool:
                print(pool.submit(pow, 2, 5).result(), pool.submit(int, "x").exception().__cause__)
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                print(pool.apply(pow, (2, 5)), pool.map(int, "123"))
    """
    assert_same([tmp_path / "empty/bin/python", write_script(tmp_path, source)], tmp_path)
