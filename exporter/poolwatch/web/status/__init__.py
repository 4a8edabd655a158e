"""The paths that people read: the status page, incidents, runbooks and the thread dump."""

import asyncio
import json
import socket

import msgspec
from aiohttp import web

from poolwatch.monitor.archive import Archive
from poolwatch.monitor.monitor import Monitor
from poolwatch.web.status.pages import Pages
from poolwatch.web.status.report import describe
from poolwatch.web.status.runbooks import runbooks_html
from poolwatch.web.status.threads import as_text

_NO_SUCH_INCIDENT = """\
No incident has that id here. Only the latest are kept, and without --incidents.directory none outlives a restart.
"""


def routes(monitor: Monitor, archive: Archive, service: str) -> list[web.RouteDef]:
    pages = Pages()
    headers = {
        "Cache-Control": "no-store",
        "Content-Security-Policy": f"{pages.policy}; frame-ancestors 'none'",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }

    def respond(text: str, content_type: str) -> web.Response:
        return web.Response(text=text, content_type=content_type, headers=headers)

    def incident_of(request: web.Request) -> str:
        if (content := archive.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound(text=_NO_SUCH_INCIDENT)
        return content.decode()

    async def live_page(_: web.Request) -> web.Response:
        return respond(pages.status(), "text/html")

    async def status(_: web.Request) -> web.Response:
        latest = await monitor.diagnosis()
        more = {"host": socket.gethostname(), "service": service, "incidents": msgspec.to_builtins(archive.summaries())}
        text = await asyncio.to_thread(lambda: json.dumps(describe(latest) | more, allow_nan=False))
        return respond(text, "application/json")

    async def incidents(_: web.Request) -> web.Response:
        return respond(msgspec.json.encode({"incidents": archive.summaries()}).decode(), "application/json")

    async def incident(request: web.Request) -> web.Response:
        return respond(incident_of(request), "application/json")

    async def incident_page(request: web.Request) -> web.Response:
        return respond(pages.status(incident_of(request)), "text/html")

    async def runbooks(_: web.Request) -> web.Response:
        try:
            return respond(pages.runbooks(await asyncio.to_thread(runbooks_html)), "text/html")
        except OSError as error:
            raise web.HTTPServiceUnavailable(text=f"The runbooks cannot be read: {error.strerror}.\n") from None

    async def threads(_: web.Request) -> web.Response:
        return respond(as_text(await monitor.stacks.dump()), "text/plain")

    return [
        web.get("/", live_page),
        web.get("/api/status", status),
        web.get("/api/incidents", incidents),
        web.get("/api/incidents/{id}", incident),
        web.get("/incidents/{id}", incident_page),
        web.get("/runbooks", runbooks),
        web.get("/debug/threads", threads),
    ]
