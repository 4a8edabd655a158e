"""Mechanism: a background job keeps a SQLite write transaction open while it does slow work, so other writers wait out
their busy timeout and fail with 'database is locked'.

A right diagnosis mentions: the write lock, and the job that holds it rather than the requests that fail.
Report: https://github.com/dstackai/dstack/issues/825
"""

import tempfile
import time

import _stage
import uvicorn
from fastapi import FastAPI
from sqlalchemy import create_engine, text

app = FastAPI()
engine = create_engine(f"sqlite:///{tempfile.mkdtemp()}/jobs.db")
with engine.begin() as setup:
    setup.execute(text("CREATE TABLE jobs (state text)"))


@app.get("/submit")
def submit():
    with engine.begin() as connection:
        connection.execute(text("INSERT INTO jobs VALUES ('new')"))


def provision():
    with engine.begin() as connection:
        connection.execute(text("UPDATE jobs SET state = 'provisioning'"))  # culprit
        for _ in range(30):
            time.sleep(2)  # culprit


port = _stage.free_port()
_stage.callers(port, "/submit", 4, pause=1)
_stage.onset_once_serving(port, provision)
uvicorn.run(app, port=port, log_level="critical")
