"""One sync gunicorn worker, recycled every few requests, gets a page view each 45 s and a 6 s export now and then."""

import os
import signal
import time

import _stage
import requests
from flask import Flask

RENDERER = _stage.upstream()
app = Flask(__name__)


@app.get("/")
def home():
    return "ok"


@app.get("/export")
def export():
    return requests.get(f"{RENDERER}/6", timeout=20).text


def stop():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(5)


port = _stage.free_port()
_stage.callers(port, "/", pause=45)
_stage.callers(port, "/export", pause=170, delay=20)
_stage.onset_once_serving(port, seconds=660, then=stop)
_stage.gunicorn(app, port, max_requests=6)
