"""The corners of each protocol and router."""

import asyncio
import io
import threading
from collections import deque
from wsgiref.util import FileWrapper

import httpx
import pytest
import waitress
from aiohttp import web
from aiohttp.test_utils import TestClient as AiohttpClient
from aiohttp.test_utils import TestServer as AiohttpServer
from fastapi import APIRouter, FastAPI, Request
from flask import Flask
from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Mount, Route

from poolwatch.api.registries import trackers_for
from poolwatch.middleware import ASGIMiddleware, WSGIMiddleware, aiohttp_middleware
from tests.servers.processes import wait_until


@pytest.fixture
def registry():
    return CollectorRegistry()


def ended(registry):
    operations = trackers_for(registry).snapshot().operations
    return {(one.name, outcome): count for one in operations for outcome, count in one.finished.items() if count}


def under_way(registry):
    return {one.name: one.in_progress for one in trackers_for(registry).snapshot().operations if one.in_progress}


def call_wsgi(registry, body, *, status="200 OK", headers=(), route=lambda environ: "/x"):
    def app(environ, start_response):
        start_response(status, list(headers))
        return body

    environ = {"REQUEST_METHOD": "GET", "wsgi.file_wrapper": FileWrapper}
    return WSGIMiddleware(app, route=route, registry=registry)(environ, lambda *_: None)


@pytest.mark.parametrize("body", [[b"whole"], FileWrapper(io.BytesIO())], ids=["list", "file"])
def test_a_server_gets_the_very_body_that_it_can_measure_or_send_as_a_file(body, registry):
    assert call_wsgi(registry, body) is body
    assert ended(registry) == {("GET /x", "ok"): 1}


@pytest.mark.parametrize(("headers", "outcome"), [([], "cancelled"), ([("Content-Length", "4")], "ok")])
def test_a_body_closed_early_is_cancelled_unless_all_that_was_promised_was_sent(headers, outcome, registry):
    body = (chunk for chunk in (b"some", b""))
    response = call_wsgi(registry, body, headers=headers)
    chunks = iter(response)

    assert next(chunks) == b"some"
    assert under_way(registry) == {"GET /x": 1}
    response.close()

    assert body.gi_frame is None
    assert (ended(registry), under_way(registry)) == ({("GET /x", outcome): 1}, {})


def test_waitress_can_measure_a_body_that_is_no_list(registry):
    def app(environ, start_response):
        start_response("200 OK", [])
        return deque([b"whole"])

    server = waitress.create_server(WSGIMiddleware(app, registry=registry), host="127.0.0.1", port=0)
    threading.Thread(target=server.run, daemon=True).start()
    response = httpx.get(f"http://127.0.0.1:{server.effective_port}/", trust_env=False)
    server.trigger.pull_trigger(server.close)

    assert (response.status_code, response.text, response.headers["Content-Length"]) == (200, "whole", "5")
    wait_until(lambda: ended(registry) == {("unmatched", "ok"): 1})


def test_a_request_that_a_view_makes_of_its_own_application_is_recorded_apart(registry):
    app = Flask(__name__)
    app.wsgi_app = WSGIMiddleware(app.wsgi_app, registry=registry)
    app.get("/inner", endpoint="inner")(lambda: "text")
    app.get("/outer", endpoint="outer")(lambda: app.test_client().get("/inner").text)

    assert app.test_client().get("/outer").text == "text"
    assert ended(registry) == {("GET /inner", "ok"): 1, ("GET /outer", "ok"): 1}


def test_a_body_that_is_dropped_unread_does_not_stay_in_progress(registry):
    call_wsgi(registry, iter([b"unread"]))
    assert (ended(registry), under_way(registry)) == ({("GET /x", "cancelled"): 1}, {})


@pytest.mark.parametrize(
    ("route", "name"),
    [(lambda _: "/a\nb", "GET /a\\nb"), (lambda _: "/" * 999, "GET " + "/" * 196), (lambda _: 1 / 0, "unmatched")],
    ids=["unprintable", "long", "failing"],
)
def test_no_route_can_fail_a_request(route, name, registry):
    call_wsgi(registry, [], route=route)
    assert ended(registry) == {(name, "ok"): 1}


def test_an_exception_that_flask_lets_through_is_an_error_of_its_route_and_two_middlewares_count_once(registry):
    app = Flask(__name__)
    app.testing = True
    app.add_url_rule("/<name>", "crash", lambda name: 1 / 0)
    app.wsgi_app = WSGIMiddleware(WSGIMiddleware(app.wsgi_app, registry=registry), registry=registry)

    with pytest.raises(ZeroDivisionError):
        app.test_client().get("/secret")

    assert ended(registry) == {("GET /<name>", "error"): 1}


def copying(app):
    return lambda scope, receive, send: app(dict(scope), receive, send)


def nested_api():
    def page(request):
        return PlainTextResponse("")

    inner, outer, mounted, api = APIRouter(prefix="/items"), APIRouter(), FastAPI(), FastAPI()
    inner.get("/{item}")(lambda item: item)
    inner.add_route("/plain/{item}", page)
    outer.include_router(inner, prefix="/shops/{shop}")
    outer.mount("/old", Starlette(routes=[Route("/{page}", page)]))
    mounted.include_router(inner, prefix="/v2")
    api.include_router(outer, prefix="/v1")
    api.mount("/tenants/{tenant}", mounted)
    api.mount("/static", PlainTextResponse(""))
    api.mount("/a", Starlette(routes=[Mount("/{b}", routes=[Route("/{c:int}", page)])]))
    api.add_middleware(copying)
    return api


@pytest.mark.parametrize(
    ("method", "path", "name"),
    [
        ("GET", "/v1/shops/7/items/7", "GET /v1/shops/{shop}/items/{item}"),
        ("GET", "/v1/shops/7/plain/7", "GET /v1/shops/{shop}/plain/{item}"),
        ("GET", "/v1/old/7", "GET /v1/old/{page}"),
        ("GET", "/tenants/7/v2/items/7", "GET /tenants/{tenant}/v2/items/{item}"),
        ("GET", "/static/7.css", "GET /static/{path}"),
        ("GET", "/a/7/7", "GET /a/{b}/{c}"),
        ("GET", "/tenants/7/nothing", "unmatched"),
        ("GET", "/v1/old/7/7", "unmatched"),
        ("GET", "/v1/shops/7/items/7/", "unmatched"),
        ("PUT", "/v1/shops/7/items/7", "unmatched"),
    ],
)
def test_routers_and_mounts_nest_into_one_template(method, path, name, registry):
    async def request():
        transport = httpx.ASGITransport(ASGIMiddleware(nested_api(), registry=registry))
        async with httpx.AsyncClient(transport=transport, base_url="http://shop") as client:
            await client.request(method, path)

    asyncio.run(request())

    assert ended(registry) == {(name, "ok"): 1}


def call_asgi(registry, app, kind="http"):
    async def receive():
        return {"type": "http.disconnect"}

    async def send(message):
        pass

    asyncio.run(ASGIMiddleware(app, registry=registry)({"type": kind, "method": "GET"}, receive, send))


def test_a_request_is_unrouted_at_first_and_over_before_its_background_work(registry):
    seen = []

    async def app(scope, receive, send):
        seen.append(under_way(registry))
        await PlainTextResponse("")(scope, receive, send)
        seen.append(under_way(registry))
        raise RuntimeError("a background task failed")

    with pytest.raises(RuntimeError):
        call_asgi(registry, app)

    assert seen == [{"unrouted": 1}, {}]
    assert ended(registry) == {("unmatched", "ok"): 1}


@pytest.mark.parametrize(("client_left", "outcome"), [(True, "cancelled"), (False, "error")])
def test_an_unfinished_response_is_an_error_unless_the_client_left(client_left, outcome, registry):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        if client_left:
            await receive()

    call_asgi(registry, app)

    assert ended(registry) == {("unmatched", outcome): 1}


@pytest.mark.parametrize("kind", ["websocket", "lifespan"])
def test_what_is_not_a_request_passes_through_unrecorded(kind, registry):
    seen = []

    async def app(scope, receive, send):
        seen.append(scope)

    call_asgi(registry, app, kind)

    assert (seen, ended(registry)) == ([{"type": kind, "method": "GET"}], {})


def test_aiohttp_counts_a_file_as_sent_and_leaves_out_websockets(registry):
    async def file(request):
        return web.FileResponse(__file__)

    async def socket(request):
        await (response := web.WebSocketResponse()).prepare(request)
        return response

    async def requests():
        app = web.Application(middlewares=[aiohttp_middleware(registry=registry)])
        app.add_routes([web.get("/file", file), web.get("/socket", socket)])
        async with AiohttpClient(AiohttpServer(app)) as client:
            await (await client.get("/file")).read()
            await (await client.ws_connect("/socket")).close()

    asyncio.run(requests())

    assert ended(registry) == {("GET /file", "ok"): 1}


def operation(registry):
    (only,) = (one for one in trackers_for(registry).snapshot().operations if one.in_progress or one.duration.count)
    return only


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("poolwatch.tracking.requests.monotonic", lambda: now[0])
    return now


def test_a_wsgi_stream_is_timed_to_its_first_byte(registry, clock):
    chunks = iter(call_wsgi(registry, iter([b"", b"first", b"last"])))
    clock[0] += 2
    assert (next(chunks), operation(registry).oldest_at) == (b"", 1000)
    assert (next(chunks), operation(registry).oldest_at, operation(registry).in_progress) == (b"first", None, 1)
    clock[0] += 3600
    assert (list(chunks), operation(registry).duration.seconds) == ([b"last"], 2)


@pytest.mark.parametrize(("media_type", "seconds"), [("text/event-stream", 0), ("text/csv", 60)])
def test_an_asgi_stream_is_timed_to_its_first_byte_and_events_to_their_headers(registry, clock, media_type, seconds):
    async def chunks():
        for _ in range(3):
            clock[0] += 60
            yield "data"

    async def app(scope, receive, send):
        await StreamingResponse(chunks(), media_type=media_type).stream_response(send)

    call_asgi(registry, app)
    assert operation(registry).duration.seconds == seconds


def test_an_aiohttp_stream_is_timed_to_its_first_byte(registry, clock):
    async def events(request):
        await (response := web.StreamResponse()).prepare(request)
        for _ in range(3):
            clock[0] += 60
            await response.write(b"data")
        return response

    async def read():
        app = web.Application(middlewares=[aiohttp_middleware(registry=registry)])
        app.add_routes([web.get("/events", events)])
        async with AiohttpClient(AiohttpServer(app)) as client:
            return await (await client.get("/events")).read()

    assert (asyncio.run(read()), operation(registry).duration.seconds) == (b"data" * 3, 60)


@pytest.mark.parametrize(
    ("route", "status", "outcome"), [("/readyz", 503, "ok"), ("/readyz", 500, "error"), ("/already", 503, "error")]
)
def test_not_ready_is_a_probes_answer(registry, route, status, outcome):
    call_wsgi(registry, [], status=f"{status} No", route=lambda environ: route)
    assert ended(registry) == {(f"GET {route}", outcome): 1}


def test_an_aborted_upload_is_no_error_though_fastapi_answers_500(registry):
    api = FastAPI()

    @api.get("/upload")
    async def upload(request: Request):
        await request.body()

    async def app(scope, receive, send):
        await api({**scope, "path": "/upload", "headers": [], "query_string": b""}, receive, send)

    with pytest.raises(ClientDisconnect):
        call_asgi(registry, app)
    assert ended(registry) == {("GET /upload", "cancelled"): 1}
