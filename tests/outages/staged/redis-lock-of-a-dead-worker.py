"""Mechanism: a gunicorn worker is killed while it holds a Redis lock that has no expiry, so the other workers poll for
it until they time out, and so do their successors.

A right diagnosis mentions: that the workers wait for a Redis lock, and the line that takes it.
Report: https://github.com/permitio/opal/pull/345
"""

import os
import signal
import time

import _stage
import redis
from flask import Flask

app = Flask(__name__)
client = redis.Redis.from_url(os.environ["DATABASE_URL"])


@app.get("/policy/<branch>")
def policy(branch):
    with client.lock("clone"):  # culprit
        if branch == "huge":
            os.kill(os.getpid(), signal.SIGKILL)  # As the kernel would, for want of memory.
        time.sleep(0.05)
    return "ok"


def stop():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(5)


port = _stage.free_port()
_stage.callers(port, "/policy/main", 4, pause=1)
_stage.callers(port, "/policy/huge", delay=3, times=1)
_stage.onset_once_serving(port, then=stop)
_stage.gunicorn(app, port, workers=2)
