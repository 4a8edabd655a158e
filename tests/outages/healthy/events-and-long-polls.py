"""Browsers hold server-sent event streams open for good, and long polls for up to 50 s."""

import asyncio
from contextlib import suppress

import _stage
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse

app = FastAPI()
changed = asyncio.Event()


@app.get("/events")
async def events():
    async def stream():
        while True:
            yield ": still here\n\n"
            await asyncio.sleep(15)

    return StreamingResponse(stream(), media_type="text/event-stream")


@app.get("/updates")
async def updates():
    with suppress(TimeoutError):
        await asyncio.wait_for(changed.wait(), 50)
    return []


@app.get("/health")
async def health():
    return "ok"


port = _stage.free_port()
_stage.callers(port, "/events", 6, timeout=90)
_stage.callers(port, "/updates", 5, timeout=90)
_stage.callers(port, "/health", pause=5)
_stage.onset_once_serving(port, seconds=660)
uvicorn.run(app, port=port, log_level="warning")
