"""Mechanism: a background flush takes the cache's lock and then a run's lock, while requests take them the other way
round.

A right diagnosis mentions: a deadlock between two locks, and one of the inner acquisitions.
Report: https://github.com/official-stockfish/fishtest/issues/2041
"""

import threading
import time

import _stage
import waitress
from flask import Flask

app = Flask(__name__)
cache_lock, run_lock = threading.Lock(), threading.RLock()
cache = {"games": 0}


def cached_games():
    with cache_lock:  # culprit
        return cache["games"]


@app.get("/update")
def update():
    with run_lock:
        time.sleep(0.05)
        cache["games"] = cached_games() + 1
    return "ok"


@app.get("/beat")
def beat():
    return str(cached_games())


def retire_run():
    with run_lock:  # culprit
        cache["games"] = 0


def flush():
    while True:
        with cache_lock:
            time.sleep(1)
            retire_run()
        time.sleep(0.5)


port = _stage.free_port()
_stage.callers(port, "/update", 2)
_stage.callers(port, "/beat", 5, pause=1)
_stage.onset_once_serving(port, flush)
waitress.serve(app, host="127.0.0.1", port=port, threads=6)
