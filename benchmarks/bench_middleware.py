"""What the middleware adds to a request, beside one written on prometheus-client that gives the same signals."""

import time
from functools import partial
from statistics import median
from wsgiref.util import setup_testing_defaults

from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from benchmarks.measuring import interleave, median_ratio, report
from poolwatch.middleware import ASGIMiddleware, WSGIMiddleware, aiohttp_middleware
from poolwatch.model.histogram import EDGES

REQUESTS = 5000
PEER = CollectorRegistry()
DURATION = Histogram("duration", "", ["operation"], buckets=EDGES, registry=PEER)
IN_PROGRESS = Gauge("in_progress", "", ["operation"], registry=PEER)
FINISHED = Counter("finished", "", ["operation", "outcome"], registry=PEER)


def route(carrier):
    return "/orders/{id}"


def peer_begin(name):
    (gauge := IN_PROGRESS.labels(name)).inc()
    return gauge, time.monotonic()


def peer_end(name, gauge, started, status):
    DURATION.labels(name).observe(time.monotonic() - started)
    FINISHED.labels(name, "error" if status >= 500 else "ok").inc()
    gauge.dec()


def wsgi_app(environ, start_response):
    start_response("200 OK", [])
    return [b"ok"]


def wsgi_peer(environ, start_response):
    name, statuses = f"{environ['REQUEST_METHOD']} {route(environ)}", [500]

    def start(status, headers):
        statuses.append(int(status[:3]))
        return start_response(status, headers)

    begun = peer_begin(name)
    try:
        return wsgi_app(environ, start)
    finally:
        peer_end(name, *begun, statuses[-1])


async def asgi_app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"ok"})


async def asgi_peer(scope, receive, send):
    name, statuses = f"{scope['method']} {route(scope)}", [500]

    async def noting(message):
        if message["type"] == "http.response.start":
            statuses.append(message["status"])
        await send(message)

    begun = peer_begin(name)
    try:
        await asgi_app(scope, receive, noting)
    finally:
        peer_end(name, *begun, statuses[-1])


RESPONSE = web.Response(text="ok")


async def aiohttp_handler(request):
    return RESPONSE


async def aiohttp_peer(request):
    name, status = f"{request.method} {request.match_info.route.resource.canonical}", 500
    begun = peer_begin(name)
    try:
        response = await aiohttp_handler(request)
        status = response.status
        return response
    finally:
        peer_end(name, *begun, status)


async def ignore(message=None):
    pass


def complete(coroutine):
    """None of them really waits, so no event loop blurs the figures."""
    try:
        coroutine.send(None)
    except StopIteration:
        return
    raise AssertionError("it waited")


def cpu_per_request(call, app):
    started = time.process_time()
    for _ in range(REQUESTS):
        call(app)
    return (time.process_time() - started) / REQUESTS


def compare(protocol, call, bare, ours, peer):
    cpu = interleave({app: partial(cpu_per_request, call, app) for app in (bare, ours, peer)}, 31)
    added = {app: [one - base for one, base in zip(cpu[app], cpu[bare], strict=True)] for app in (ours, peer)}
    report(f"{protocol}: added to a request", median(added[ours]) * 1e6, "us")
    report(f"{protocol}: against prometheus-client", median_ratio(added[ours], added[peer]), "x", at_most=0.5)


def main():
    registry, environ = CollectorRegistry(), {}
    setup_testing_defaults(environ)
    ours = WSGIMiddleware(wsgi_app, route=route, registry=registry)
    compare("WSGI", lambda app: app(environ.copy(), lambda *_: None), wsgi_app, ours, wsgi_peer)

    ours = ASGIMiddleware(asgi_app, route=route, registry=registry)
    compare(
        "ASGI", lambda app: complete(app({"type": "http", "method": "GET"}, ignore, ignore)), asgi_app, ours, asgi_peer
    )

    request = make_mocked_request("GET", "/orders/7")
    request._match_info = web.UrlMappingMatchInfo({}, web.Application().router.add_get(route(None), aiohttp_handler))
    ours = partial(aiohttp_middleware(registry=registry), handler=aiohttp_handler)
    compare("aiohttp", lambda app: complete(app(request)), aiohttp_handler, ours, aiohttp_peer)


if __name__ == "__main__":
    main()
