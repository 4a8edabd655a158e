"""The paths that Prometheus reads."""

import asyncio
import gzip
import logging
import time
from collections.abc import Callable, Iterable, Sequence

from aiohttp import web
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.metrics_core import Metric as Family

from poolwatch.databases.targets import DEFAULT_TIMEOUT_SECONDS
from poolwatch.metrics.application import application_families
from poolwatch.metrics.catalogue import database_families
from poolwatch.metrics.findings import Standing, finding_families
from poolwatch.model.database import DatabaseSnapshot
from poolwatch.monitor.sources import Sources
from poolwatch.runtime.single_flight import SingleFlight
from poolwatch.web.access import is_loopback

log = logging.getLogger(__name__)

_MAX_TIMEOUT_SECONDS = 60.0
_ANSWER_SECONDS = 0.5  # Of a scrape's timeout, this much is kept for rendering and the network.
_ANSWER_SECONDS_PER_TARGET = 0.01
# Up to this, rendering takes a few milliseconds, and handing it to a thread would be a good part of the cost.
_SMALL_SAMPLES = 1000
_TARGET_SAMPLES = 200  # A generous guess, for a target whose families are not built yet.


class _Families(list[Family]):
    """What prometheus-client's encoders take for a registry."""

    def collect(self) -> Iterable[Family]:
        return self


class Scrapes:
    def __init__(self, sources: Sources, standing: Callable[[], Standing]) -> None:
        self._sources = sources
        self._standing = standing
        self._own_families = SingleFlight(
            "poolwatch-collect-own", lambda _: list(application_families(sources.application.snapshot()))
        )
        self._families = self._own_families
        if (registry := sources.registry) is not None:
            self._families = SingleFlight("poolwatch-collect", lambda _: list(registry.collect()))
        self._failing = False
        self._rendering = asyncio.Lock()  # A crowd of scrapers gets one of the process's threads, and not one each.

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._metrics), web.get("/probe", self._probe), web.get("/sd", self._discovery)]

    def close(self) -> None:
        self._families.close()
        self._own_families.close()

    async def _metrics(self, request: web.Request) -> web.Response:
        timeout = _time_to_collect(request, len(self._sources.targets.names))
        deadline = time.monotonic() + timeout
        pending = self._families.request()
        try:
            databases = await self._sources.targets.snapshots(timeout=timeout, alongside=pending)
            families = await self._application(pending, deadline)
        finally:
            pending.cancel()
        return await self._respond(request, [*families, *finding_families(self._standing())], databases)

    async def _application(self, pending: asyncio.Future[list[Family]], deadline: float) -> list[Family]:
        """Another collector in the registry may fail, or wait for the very pool that is stuck. Ours still go out."""
        try:
            async with asyncio.timeout_at(deadline):
                families = await pending
        except Exception:
            if not self._failing:
                log.exception("a collector failed or hangs, so /metrics has only poolwatch's series until it recovers")
            self._failing = True
            return await self._own_families.request()
        self._failing = False
        return families

    async def _probe(self, request: web.Request) -> web.Response:
        names = request.query.getall("target", [])
        if len(names) != 1:
            raise web.HTTPBadRequest(text="Name one target: /probe?target=NAME. /sd lists them.\n")
        if names[0] not in self._sources.targets:
            raise web.HTTPNotFound(text="No target has that name. /sd lists them.\n")
        databases = await self._sources.targets.snapshots(names, timeout=_time_to_collect(request, 1))
        own = [(one, start) for one, start in self._standing() if (one.link, one.subject) == ("database", names[0])]
        return await self._respond(request, finding_families(own), databases)

    async def _discovery(self, request: web.Request) -> web.Response:
        """Sends Prometheus back to the address at which it found this exporter."""
        probe = {"__scheme__": request.scheme, "__metrics_path__": "/probe"}
        return web.json_response(
            [
                {"targets": [request.host], "labels": {**probe, "__param_target": name, "instance": name, **labels}}
                for name, labels in self._sources.targets.labels.items()
            ]
        )

    async def _respond(
        self, request: web.Request, families: list[Family], databases: Sequence[DatabaseSnapshot]
    ) -> web.Response:
        encode, content_type = choose_encoder(",".join(request.headers.getall("Accept", [])))
        # Over loopback, compressing costs more than it saves.
        compress = gzip_accepted(request.headers.get("Accept-Encoding", "")) and not is_loopback(request.remote or "")

        def render() -> bytes:
            body: bytes = encode(_Families(database_families(databases, beside=families)))
            return gzip.compress(body, compresslevel=1) if compress else body

        headers = {"Content-Type": content_type, **({"Content-Encoding": "gzip"} if compress else {})}
        size = sum(len(family.samples) for family in families)
        size += sum(_TARGET_SAMPLES + len(database.locks.waits) for database in databases)
        if size <= _SMALL_SAMPLES:
            return web.Response(body=render(), headers=headers)
        async with self._rendering:
            return web.Response(body=await asyncio.to_thread(render), headers=headers)


def _time_to_collect(request: web.Request, targets: int) -> float:
    try:
        allowed = float(request.headers.get("X-Prometheus-Scrape-Timeout-Seconds", "nan"))
    except ValueError:
        allowed = 0.0
    allowed = min(allowed, _MAX_TIMEOUT_SECONDS) if allowed > 0 else DEFAULT_TIMEOUT_SECONDS + _ANSWER_SECONDS
    return max(allowed - _ANSWER_SECONDS - _ANSWER_SECONDS_PER_TARGET * targets, allowed / 2)
