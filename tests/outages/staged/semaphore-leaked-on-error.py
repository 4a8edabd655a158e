"""Mechanism: a model server releases its asyncio semaphore only on success, so a few bad prompts use up every permit
for good.

A right diagnosis mentions: a semaphore whose permits were never released, and the line that acquires it.
Report: https://github.com/lm-sys/FastChat/pull/3405
"""

import asyncio

import _stage
import uvicorn
from fastapi import FastAPI, HTTPException

app = FastAPI()
slots = asyncio.Semaphore(5)


async def infer(tokens):
    await asyncio.sleep(0.1)
    if tokens > 4096:
        raise HTTPException(400, "too long")
    return "text"


@app.get("/generate/{tokens}")
async def generate(tokens: int):
    await slots.acquire()  # culprit
    answer = await infer(tokens)
    slots.release()
    return answer


port = _stage.free_port()
_stage.callers(port, "/generate/100", 5, pause=1)
_stage.callers(port, "/generate/9000", delay=3, pause=0.1, times=5)
_stage.onset_once_serving(port)
uvicorn.run(app, port=port, log_level="warning")
