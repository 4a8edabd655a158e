"""Mechanism: one task sends each update to every WebSocket in turn. A client stops reading, so nobody gets updates and
their queue grows, while requests still succeed.

A right diagnosis mentions: the send that waits for a client that does not read.
Report: https://github.com/Comfy-Org/ComfyUI/pull/15242
"""

import asyncio

import _stage
from aiohttp import web

updates, sockets = asyncio.Queue(), []
PREVIEW = bytes(1_000_000)


async def subscribe(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    sockets.append(socket)
    async for _ in socket:
        pass
    sockets.remove(socket)
    return socket


async def prompt(request):
    updates.put_nowait(PREVIEW)
    if updates.qsize() % 20 == 0:
        print("undelivered", updates.qsize(), flush=True)
    return web.Response()


async def broadcast():
    while True:
        update = await updates.get()
        for socket in list(sockets):
            await socket.send_bytes(update)  # culprit


async def broadcasting(app):
    task = asyncio.create_task(broadcast())
    yield
    task.cancel()


app = web.Application()
app.add_routes([web.get("/ws", subscribe), web.get("/prompt", prompt)])
app.cleanup_ctx.append(broadcasting)
port = _stage.free_port()
_stage.deaf_websocket(port, "/ws")
_stage.callers(port, "/prompt", 2, delay=2)
_stage.onset_once_serving(port)
web.run_app(app, host="127.0.0.1", port=port)
