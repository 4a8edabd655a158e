"""Mechanism: a PostgreSQL session that read the catalogue was never closed. An ALTER TABLE queues behind it, and every
reader queues behind the ALTER TABLE.

A right diagnosis mentions: the idle transaction at the head of the queue and the line that began it, or the
migration.
Report: https://github.com/un-fao/GeoID/issues/1233
"""

import os

import _stage
import uvicorn
from fastapi import FastAPI
from sqlalchemy import create_engine, make_url, text
from sqlalchemy.orm import Session

app = FastAPI()
engine = create_engine(make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg"))
with engine.begin() as setup:
    setup.execute(text("CREATE TABLE catalogues (id int)"))
settings = Session(engine)
known = settings.execute(text("SELECT id FROM catalogues")).all()  # culprit


@app.get("/catalogues")
def catalogues():
    with Session(engine) as session:
        return session.scalar(text("SELECT count(*) FROM catalogues"))


def migrate():
    with engine.begin() as connection:
        connection.execute(text("ALTER TABLE catalogues ADD COLUMN checklist text"))  # culprit


port = _stage.free_port()
_stage.callers(port, "/catalogues", 8, pause=1, timeout=10)
_stage.onset_once_serving(port, migrate)
uvicorn.run(app, port=port, log_level="critical")
