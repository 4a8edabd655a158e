"""Mechanism: a commit returns the connection that holds a PostgreSQL advisory lock to the pool, and the unlock runs on
another. Later requests poll for a lock that an idle connection holds.

A right diagnosis mentions: the advisory lock that a pooled connection kept, and the line that takes it or the
commit.
Report: https://github.com/epam/statgpt-backend/issues/583
"""

import asyncio
import os

import _stage
import uvicorn
from fastapi import FastAPI
from sqlalchemy import make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

app = FastAPI()
engine = create_async_engine(make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+asyncpg"))


@app.get("/datasets")
async def datasets():
    async with AsyncSession(engine) as session:
        await session.execute(text("SELECT pg_sleep(0.2)"))


@app.get("/reindex")
async def reindex():
    async with AsyncSession(engine) as session:
        while not await session.scalar(text("SELECT pg_try_advisory_lock(7)")):  # culprit
            await asyncio.sleep(0.5)
        await session.commit()  # culprit
        print("unlocked", await session.scalar(text("SELECT pg_advisory_unlock(7)")), flush=True)


port = _stage.free_port()
_stage.callers(port, "/datasets", 5, times=2)
_stage.callers(port, "/reindex", 4, delay=3, timeout=15)
_stage.onset_once_serving(port)
uvicorn.run(app, port=port, log_level="critical")
