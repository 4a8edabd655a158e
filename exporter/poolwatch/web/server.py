"""The endpoint. It shares no thread, event loop, executor or signal handler with the process that it watches."""

import asyncio
import logging
import os
import socket
import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Self

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from poolwatch.monitor.monitor import Monitor
from poolwatch.monitor.sources import Sources
from poolwatch.runtime.threads import Thread, new_lock
from poolwatch.web import status
from poolwatch.web.access import refusal_of_detail
from poolwatch.web.clients import Clients
from poolwatch.web.loop import EndpointLoop
from poolwatch.web.scrapes import Scrapes
from poolwatch.web.sockets import listen

if TYPE_CHECKING:
    from poolwatch.web.security import Security

log = logging.getLogger(__name__)
# A malformed request is the client's fault, and aiohttp would log its bytes, which may hold a password.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

# So few targets are read once at the start, which logs a wrong password at once and takes a connection while the
# server still has one to give. In a fleet, some are another shard's to read.
_MAX_TARGETS_READ_AT_START = 10
_CLOSE_SECONDS = 5.0


class Server:
    """Listens from the moment that it is made, until `close`, which also closes the targets."""

    def __init__(
        self, sources: Sources, address: str | socket.socket, web_config_file: str | Path | None = None
    ) -> None:
        self._security: Security | None = None
        if web_config_file:
            from poolwatch.web import security  # YAML and bcrypt cost memory, and most runs need neither.

            self._security = security.Security(Path(web_config_file))
        self._sources = sources
        self._monitor = Monitor(sources)
        self._scrapes = Scrapes(sources, self._monitor.standing if sources.exports_findings else list)
        self._clients = Clients(lambda: len(sources.targets.names))
        open_routes = [*self._scrapes.routes(), web.get("/-/healthy", _healthy), web.get("/-/ready", _ready)]
        self._open_handlers = {route.handler for route in open_routes}
        self._app = web.Application(middlewares=[self._admit])
        self._app.add_routes([*open_routes, *status.routes(self._monitor)])
        self._app.on_response_prepare.append(self._add_headers)

        self._listener = listen(address)
        self._host, self.port = self._listener.getsockname()[:2]
        self._pid = os.getpid()
        self._closing = asyncio.Event()
        self._loop: EndpointLoop | None = None
        self._starting = new_lock()
        self._starting.acquire()
        self._thread = Thread("poolwatch-web", self._run)
        self._starting.acquire()

    @property
    def url(self) -> str:
        """Where this machine reaches it, with no trailing slash."""
        host = "127.0.0.1" if self._host in ("0.0.0.0", "::") else self._host
        return f"{'https' if self._tls() else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def close(self) -> None:
        if os.getpid() != self._pid or not self._loop or self._loop.is_closed():  # A forked child leaves it alone.
            return
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLOSE_SECONDS)
        self._scrapes.close()
        self._sources.targets.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        try:
            self._loop = loop = EndpointLoop()  # Here, since gevent ties a socket to the thread that made it.
        finally:
            self._starting.release()
        with self._listener, asyncio.Runner(loop_factory=lambda: loop, debug=False) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        runner = web.AppRunner(self._app, access_log=None, logger=log, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        assert runner.server
        targets = self._sources.targets
        jobs = (
            self._clients.accept(self._listener, runner.server, self._tls),
            self._clients.drop_the_quiet(),
            self._monitor.run(),
            targets.snapshots(None if len(targets.names) <= _MAX_TARGETS_READ_AT_START else ()),
        )
        tasks = [asyncio.create_task(job) for job in jobs]
        await self._closing.wait()
        for task in tasks:
            task.cancel()
        self._clients.drop(quiet_for=0)
        await runner.cleanup()

    def _tls(self) -> ssl.SSLContext | None:
        return self._security.current().tls if self._security else None

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._clients.heard_from(request.protocol)
        authenticated = await self._security.admit(request) if self._security else False
        match = request.match_info
        if match.handler not in self._open_handlers and not match.http_exception:
            host = request.headers.get("Host", "")
            if refusal := refusal_of_detail(listening_on=self._host, host_header=host, authenticated=authenticated):
                raise web.HTTPForbidden(text=refusal)
        return await handler(request)

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        if self._security:
            response.headers.update(self._security.current().headers)


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="Healthy.\n")


async def _ready(_: web.Request) -> web.Response:
    """Ready whatever the databases' state: a down database is when it must be scraped."""
    return web.Response(text="Ready.\n")
