"""Mechanism: one request's text makes a regular expression backtrack without end. The match keeps the GIL, so every
thread of the process stops, watchdogs included.

A right diagnosis mentions: that the process is burning CPU, and the line of the match.
Report: https://github.com/sgl-project/sglang/pull/28203
"""

import re
import signal

import _stage
import uvicorn
from fastapi import FastAPI

app = FastAPI()
WORDS = re.compile(r"(\w+-?)+$")


@app.get("/tags/{tag}")
def check(tag: str):
    return bool(WORDS.match(tag))  # culprit


port = _stage.free_port()
_stage.callers(port, "/tags/red-shoes", 3)
_stage.callers(port, f"/tags/{'a' * 60}!", delay=4, times=1)
_stage.onset_once_serving(port, lambda: signal.alarm(46))  # No thread will be able to end it.
uvicorn.run(app, port=port, log_level="warning")
