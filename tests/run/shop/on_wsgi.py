"""No framework, so only the server's own integration sees its requests."""

import ctypes
import os
import time

from tests.run.shop import work

ROUTES = {
    "": lambda _: "ok",
    "pid": lambda _: str(os.getpid()),
    "hang": work.wait_for,
    "sleep": lambda milliseconds: str(time.sleep(int(milliseconds) / 1000)),
    "gil": lambda _: ctypes.PyDLL(None).sleep(600),
    "crash": lambda _: 1 / 0,
}


def app(environ, start_response):
    route, _, argument = environ["PATH_INFO"][1:].partition("/")
    body = work.chunks(argument) if route == "stream" else [ROUTES[route](argument).encode()]
    start_response("200 OK", [("Content-Type", "text/plain")])
    return body
