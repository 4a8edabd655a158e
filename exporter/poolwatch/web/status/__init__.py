"""The paths that people read: the status page, its JSON, and the thread dump."""

import asyncio

from aiohttp import web

from poolwatch.web.sources import Sources
from poolwatch.web.status.threads import as_text, sample_stacks


def routes(sources: Sources) -> list[web.RouteDef]:
    async def threads(_: web.Request) -> web.Response:
        return web.Response(text=as_text(await asyncio.to_thread(sample_stacks, sources.stacks)))

    return [web.get("/debug/threads", threads)]
