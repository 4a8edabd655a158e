"""Mechanism: psycopg2 does not yield to gevent, so each slow PostgreSQL query freezes every greenlet, the health
check's too.

A right diagnosis mentions: that the query blocks the gevent hub (psycogreen), and its line.
Report: https://github.com/cisagov/manage.get.gov/pull/5156
"""

from gevent import monkey

monkey.patch_all()

import os  # noqa: E402

import _stage  # noqa: E402
from flask import Flask  # noqa: E402
from gevent.pywsgi import WSGIServer  # noqa: E402
from sqlalchemy import create_engine, make_url, text  # noqa: E402

app = Flask(__name__)
engine = create_engine(make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg2"))


@app.get("/report")
def report():
    with engine.connect() as connection:
        connection.execute(text("SELECT pg_sleep(4)"))  # culprit
    return "done"


@app.get("/health")
def health():
    return "ok"


port = _stage.free_port()
_stage.callers(port, "/health", 2, timeout=3)
_stage.callers(port, "/report", 3, delay=3.5)
_stage.onset_once_serving(port)
WSGIServer(("127.0.0.1", port), app, log=None).serve_forever()
