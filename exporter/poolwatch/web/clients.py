"""A bound on how many clients stay connected and for how long."""

import asyncio
import logging
import math
import socket
import ssl
import time
from collections.abc import Callable

from aiohttp import web

log = logging.getLogger(__name__)

# With no new request for this long, a client is idle, sends too slowly or does not read. No scrape takes as long.
QUIET_SECONDS = 90.0
MAX_CLIENTS = 256  # And two for each target, which a pair of Prometheus servers keep open for /probe.
_HANDSHAKE_SECONDS = 10.0


class Clients:
    """Accepts connections itself, so that each gets the certificate of the moment and none can stay for ever."""

    def __init__(self, count_targets: Callable[[], int]) -> None:
        self._count_targets = count_targets
        self._last_heard: dict[web.RequestHandler, float] = {}  # The quietest comes first.
        self._handshakes: set[asyncio.Task[None]] = set()

    def heard_from(self, client: web.RequestHandler) -> None:
        self._last_heard.pop(client, None)
        self._last_heard[client] = time.monotonic()

    async def accept(
        self, listener: socket.socket, server: web.Server, tls: Callable[[], ssl.SSLContext | None]
    ) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError as error:  # Most likely the process is out of file descriptors.
                log.debug("cannot accept a connection: %s", error)
                await asyncio.sleep(0.1)
                continue
            handshake = loop.create_task(self._connect(connection, server, tls()))
            self._handshakes.add(handshake)
            handshake.add_done_callback(self._handshakes.discard)
            limit = MAX_CLIENTS + 2 * self._count_targets()
            if len(self._last_heard) + len(self._handshakes) > limit:
                self.drop(quiet_for=QUIET_SECONDS, keep=limit - len(self._handshakes))
            while len(self._handshakes) >= limit:
                await asyncio.wait(self._handshakes, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(0)  # Accepting does not yield while more are waiting.

    async def drop_the_quiet(self) -> None:
        while True:
            await asyncio.sleep(QUIET_SECONDS / 10)
            self.drop(quiet_for=QUIET_SECONDS)

    def drop(self, *, quiet_for: float, keep: float = math.inf) -> None:
        self._last_heard = {client: at for client, at in self._last_heard.items() if client.transport}
        now = time.monotonic()
        for client, heard_at in list(self._last_heard.items()):
            if len(self._last_heard) <= keep and now - heard_at < quiet_for:
                break
            del self._last_heard[client]
            if client.transport:
                client.transport.abort()  # `close` would wait for the client to read.

    async def _connect(self, connection: socket.socket, server: web.Server, tls: ssl.SSLContext | None) -> None:
        try:
            _, client = await asyncio.get_running_loop().connect_accepted_socket(
                server, connection, ssl=tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None
            )
        except OSError as error:
            log.debug("a client's handshake failed: %s", error)
            connection.close()
        else:
            self.heard_from(client)
