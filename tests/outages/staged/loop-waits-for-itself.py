"""Mechanism: a callback written for other threads is called on the event loop, where it waits for a coroutine that
only that loop can run.

A right diagnosis mentions: that the loop is blocked waiting for itself, and the line of result().
Report: https://github.com/empicano/aiomqtt/issues/174
"""

import asyncio

import _stage
import uvloop
from aiohttp import web


async def register_writer():
    await asyncio.sleep(0)


def on_data_to_send(loop):
    asyncio.run_coroutine_threadsafe(register_writer(), loop).result()  # culprit


async def connect(request):
    await asyncio.to_thread(on_data_to_send, asyncio.get_running_loop())
    return web.Response()


async def publish(request):
    on_data_to_send(asyncio.get_running_loop())  # culprit
    return web.Response()


app = web.Application()
app.add_routes([web.get("/connect", connect), web.get("/publish", publish)])
port = _stage.free_port()
_stage.callers(port, "/connect", 3)
_stage.callers(port, "/publish", delay=3, times=1)
_stage.onset_once_serving(port)
web.run_app(app, host="127.0.0.1", port=port, loop=uvloop.new_event_loop())
