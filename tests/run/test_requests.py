"""One contract for every framework, on its real server: with the middleware, under `run`, and with both."""

import http.client
from contextlib import closing, suppress

import pytest

from tests.run.services import aiohttp, gunicorn, service, uvicorn
from tests.servers.http import scrape

ANGLES = {"number": "<int:number>", "code": "<int:code>", "gate": "<gate>"}
BRACES = {name: f"{{{name}}}" for name in ANGLES}
FRAMEWORKS = {
    "flask": (gunicorn("on_flask:app", "--threads=4"), ANGLES),
    "django": (gunicorn("on_django:app", "--threads=4"), ANGLES),
    "django-asgi": (uvicorn("on_django:asgi_app"), ANGLES),
    "fastapi": (uvicorn("on_fastapi:app"), BRACES),
    "aiohttp": (aiohttp, BRACES),
}
CASES = [(name, way) for name in FRAMEWORKS for way in ("middleware", "run")]
CASES += [(name, "both") for name in ("flask", "fastapi", "aiohttp")]


class Shop:
    def __init__(self, program, way, placeholders):
        self.program, self._placeholders = program, placeholders
        own = f"http://127.0.0.1:{program.own_metrics_port}/metrics"
        readers = {"middleware": lambda: scrape(own), "run": program.scrape}
        self._readers = list(readers.values()) if way == "both" else [readers[way]]

    def until(self, metric, route, condition, **labels):
        name = route.format(**self._placeholders)

        def holds(seen):
            return condition(seen.value(f"operation_{metric}", operation=name, **labels))

        return [self.program.scrape_until(holds, read) for read in self._readers][-1]

    def ended(self, route, outcome, count):
        return self.until("finished_total", route, lambda value: value == count, outcome=outcome)


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def shop(request, tmp_path_factory):
    framework, way = request.param
    server, placeholders = FRAMEWORKS[framework]
    uses = "" if way == "run" else "middleware port"
    with service(server, tmp_path_factory.mktemp("shop"), run=way != "middleware", uses=uses) as program:
        yield Shop(program, way, placeholders)
        assert "poolwatch:" not in program.log


def test_each_request_counts_once_under_its_template_and_a_5xx_is_an_error(shop):
    paths = [*(f"/orders/77{n}77" for n in range(3)), "/status/410", "/status/503", "/crash", "/no/77177", "/%ff77177"]
    statuses = [shop.program.request(path)[0] for path in paths]
    shop.program.request("/no/such", "DELETE")
    shop.program.request("/status/410", "PURGE")

    assert statuses == [200, 200, 200, 410, 503, 500, 404, 404]
    shop.ended("OTHER /status/{code}", "ok", 1)
    shop.ended("GET /orders/{number}", "ok", 3)
    shop.ended("GET /status/{code}", "ok", 1)
    shop.ended("GET /status/{code}", "error", 1)
    shop.ended("GET /crash", "error", 1)
    seen = shop.ended("unmatched", "ok", 3)
    assert not [one for one in seen.samples if "77" in one.labels.get("operation", "")]
    assert not any("pid" in one.labels for one in seen.samples)


def test_stuck_requests_and_streams_show_under_their_routes_until_they_end(shop):
    program = shop.program
    connections = [program.send(path) for path in ("/hang/open", "/stream/open", "/stream/broken")]

    shop.until("in_progress", "GET /hang/{gate}", lambda value: value == 1)
    shop.until("in_progress", "GET /stream/{gate}", lambda value: value == 2)
    shop.until("oldest_seconds", "GET /hang/{gate}", lambda value: value > 0.1)
    program.release("open")
    program.release("broken")
    bodies = []
    for connection in connections:
        with closing(connection), suppress(http.client.IncompleteRead, ConnectionError):
            bodies.append(connection.getresponse().read())

    assert bodies[:2] == [b"released", b"firstlast"]
    shop.ended("GET /hang/{gate}", "ok", 1)
    shop.ended("GET /stream/{gate}", "ok", 1)
    shop.ended("GET /stream/{gate}", "error", 1)
    shop.until("in_progress", "GET /stream/{gate}", lambda value: value == 0)
    shop.until("duration_seconds_sum", "GET /hang/{gate}", lambda value: value > 0.1)
