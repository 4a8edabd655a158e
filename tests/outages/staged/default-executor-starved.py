"""Mechanism: requests that follow a log occupy every thread of the loop's default executor, so quick requests that
need it for a moment queue behind them.

A right diagnosis mentions: that the default executor is full, and the work that fills it rather than the work that
queues.
Report: https://github.com/skypilot-org/skypilot/pull/7599
"""

import asyncio
import os
import time

import _stage
import uvicorn
from fastapi import FastAPI

app = FastAPI()
finished = set()


def follow(job):
    while job not in finished:
        time.sleep(0.5)  # culprit


@app.get("/logs/{job}")
async def logs(job: int):
    await asyncio.to_thread(follow, job)  # culprit


@app.get("/status")
async def status():
    return await asyncio.to_thread(os.path.exists, "state")


port = _stage.free_port()
_stage.callers(port, "/status", 8, pause=1, timeout=10)
_stage.callers(port, "/logs/1", min(32, os.cpu_count() + 4), delay=3, timeout=60)
_stage.onset_once_serving(port)
uvicorn.run(app, port=port, log_level="warning")
