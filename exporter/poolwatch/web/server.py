"""The endpoint. It shares no thread, event loop, executor or signal handler with the process that it watches."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from poolwatch.monitor.archive import Archive
from poolwatch.monitor.monitor import Monitor
from poolwatch.monitor.recorder import Recorder
from poolwatch.monitor.sources import Sources
from poolwatch.runtime.threads import Thread, new_lock
from poolwatch.web import status
from poolwatch.web.access import is_loopback, refusal_of_detail
from poolwatch.web.clients import Clients
from poolwatch.web.loop import EndpointLoop
from poolwatch.web.scrapes import Scrapes
from poolwatch.web.sockets import listen_on_all
from poolwatch.web.status.report import describe

if TYPE_CHECKING:
    from poolwatch.web.security import Security

log = logging.getLogger(__name__)
# A malformed request is the client's fault, and aiohttp would log its bytes, which may hold a password.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

# So few targets are read once at the start, which logs a wrong password at once and takes a connection while the
# server still has one to give. In a fleet, some are another shard's to read.
_MAX_TARGETS_READ_AT_START = 10
_FIRST_READ_SECONDS = 1.0
_CLOSE_SECONDS = 5.0


class Server:
    """Listens from the moment that it is made, until `close`, which also closes the targets."""

    def __init__(
        self,
        sources: Sources,
        addresses: str | Sequence[str | socket.socket],
        web_config_file: str | Path | None = None,
        incidents_directory: str | Path | None = None,
    ) -> None:
        self._security: Security | None = None
        if web_config_file:
            from poolwatch.web import security  # YAML and bcrypt cost memory, and most runs need neither.

            self._security = security.Security(Path(web_config_file))
        self._sources = sources
        self._monitor = Monitor(sources)
        archive = Archive(incidents_directory)
        self._recorder = Recorder(archive, sources.service, describe)
        self._scrapes = Scrapes(sources, self._monitor.standing if sources.exports_findings else list)
        self._clients = Clients(lambda: len(sources.targets.names))
        open_routes = [*self._scrapes.routes(), web.get("/-/healthy", _healthy), web.get("/-/ready", _ready)]
        self._open_handlers = {route.handler for route in open_routes}
        self._app = web.Application(middlewares=[self._admit])
        self._app.add_routes([*open_routes, *status.routes(self._monitor, archive, sources.service)])
        self._app.on_response_prepare.append(self._add_headers)

        self._listeners = listen_on_all([addresses] if isinstance(addresses, str) else addresses)
        # One on loopback comes first, since the status page is sure to answer there.
        self._bound = sorted((one.getsockname()[:2] for one in self._listeners), key=lambda at: not is_loopback(at[0]))
        self.port: int = self._bound[0][1]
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
        return self.urls[0]

    @property
    def urls(self) -> list[str]:
        """One for each listener."""
        scheme = "https" if self._tls() else "http"
        reached = (("127.0.0.1" if host in ("0.0.0.0", "::") else host, port) for host, port in self._bound)
        return [f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}" for host, port in reached]

    def close(self) -> None:
        if os.getpid() != self._pid or not self._loop or self._loop.is_closed():  # A forked child leaves it alone.
            return
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join(_CLOSE_SECONDS)
        self._recorder.close()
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
        try:
            with asyncio.Runner(loop_factory=lambda: loop, debug=False) as runner:
                runner.run(self._serve())
        finally:
            for listener in self._listeners:
                listener.close()

    async def _serve(self) -> None:
        runner = web.AppRunner(self._app, access_log=None, logger=log, shutdown_timeout=0.1, handler_cancellation=True)
        await runner.setup()
        assert runner.server
        targets = self._sources.targets
        first_read = asyncio.create_task(
            targets.snapshots(None if len(targets.names) <= _MAX_TARGETS_READ_AT_START else ())
        )
        jobs = (
            *(self._clients.accept(listener, runner.server, self._tls) for listener in self._listeners),
            self._clients.drop_the_quiet(),
            self._recorder.follow(self._monitor),
            self._diagnose_after(first_read),
        )
        tasks = [first_read, *map(asyncio.create_task, jobs)]
        await self._closing.wait()
        for task in tasks:
            task.cancel()
        self._clients.drop(quiet_for=0)
        await runner.cleanup()

    async def _diagnose_after(self, first_read: asyncio.Task[Any]) -> None:
        """Or the first scrapes would say that nothing is watched."""
        await asyncio.wait([first_read], timeout=_FIRST_READ_SECONDS)
        await self._monitor.run()

    def _tls(self) -> ssl.SSLContext | None:
        return self._security.current().tls if self._security else None

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._clients.heard_from(request.protocol)
        authenticated = await self._security.admit(request) if self._security else False
        match = request.match_info
        if match.handler not in self._open_handlers and not match.http_exception:
            host = request.headers.get("Host", "")
            # A listener on every interface does not count, even from loopback: a mesh's proxy comes that way.
            local = request.get_extra_info("sockname", ())[:2]
            listening_on = local[0] if local in self._bound else ""
            if refusal := refusal_of_detail(listening_on=listening_on, host_header=host, authenticated=authenticated):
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
