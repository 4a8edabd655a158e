"""The paths that people read: the status page, its JSON, and the thread dump."""

import asyncio
import json
from importlib.resources import files

from aiohttp import web

from poolwatch.monitor.monitor import Monitor
from poolwatch.web.status.report import report
from poolwatch.web.status.threads import as_text

_ASSETS = {
    "/": ("index.html", "text/html"),
    "/assets/icon.svg": ("icon.svg", "image/svg+xml"),
    "/assets/status.css": ("status.css", "text/css"),
    **{
        f"/assets/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("main", "dom", "cells", "findings", "tables")
    },
}
_HEADERS = {
    "Cache-Control": "no-store",
    # Trusted types make the browser itself refuse to treat any string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def routes(monitor: Monitor) -> list[web.RouteDef]:
    # Loaded now, since in an incident the process may have no file descriptor left to read them with.
    assets = {
        path: (files(__name__).joinpath("assets", name).read_bytes(), kind) for path, (name, kind) in _ASSETS.items()
    }

    async def asset(request: web.Request) -> web.Response:
        return _respond(*assets[request.path])

    async def status(_: web.Request) -> web.Response:
        latest = await monitor.diagnosis()
        body = await asyncio.to_thread(lambda: json.dumps(report(latest.seen, latest.findings), allow_nan=False))
        return _respond(body.encode(), "application/json")

    async def threads(_: web.Request) -> web.Response:
        return _respond(as_text(await monitor.stacks.dump()).encode(), "text/plain")

    return [
        *(web.get(path, asset) for path in assets),
        web.get("/api/status", status),
        web.get("/debug/threads", threads),
    ]


def _respond(body: bytes, content_type: str) -> web.Response:
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=_HEADERS)
