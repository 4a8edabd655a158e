"""No framework, so only the server's own integration sees its requests."""

import ctypes
import inspect
import os
import sys
import time

from tests.run.shop import work


def fork(gate):
    child = os.fork()
    work.wait_for(gate)
    if not child:
        os._exit(0)
    return "forked"


def describe(environ, start_response):
    """What an application can tell of itself and its server."""
    uwsgi = sys.modules.get("uwsgi")
    host = uwsgi and (type(uwsgi) is type(sys), uwsgi.__spec__, sorted(vars(uwsgi)))
    facts = (app.__name__, vars(app), inspect.getfullargspec(app), inspect.getsource(app))
    return repr((sorted(environ), type(start_response), facts, host))


ROUTES = {
    "fork": fork,
    "": lambda _: "ok",
    "pid": lambda _: str(os.getpid()),
    "hang": work.wait_for,
    "sleep": lambda milliseconds: str(time.sleep(int(milliseconds) / 1000)),
    "gil": lambda _: ctypes.PyDLL(None).sleep(600),
    "crash": lambda _: 1 / 0,
}


def app(environ, start_response):
    route, _, argument = environ["PATH_INFO"][1:].partition("/")
    routes = ROUTES | {"self": lambda _: describe(environ, start_response)}
    body = work.chunks(argument) if route == "stream" else [routes[route](argument).encode()]
    start_response("200 OK", [("Content-Type", "text/plain")])
    return body
