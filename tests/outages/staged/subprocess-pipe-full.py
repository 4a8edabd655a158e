"""Mechanism: a view waits for a child whose output it has piped but does not read. A large graph fills the pipe, so
each waits for the other, until no waitress thread is left.

A right diagnosis mentions: the wait for a child process, its full pipe, and communicate().
Report: https://github.com/motoz/PellMon/issues/48
"""

import subprocess

import _stage
import waitress
from flask import Flask

app = Flask(__name__)


@app.get("/graph/<int:size>")
def graph(size):
    plotter = subprocess.Popen(["head", "-c", str(size), "/dev/zero"], stdout=subprocess.PIPE)
    plotter.wait()  # culprit
    return plotter.stdout.read()


port = _stage.free_port()
_stage.callers(port, "/graph/2000", 2, pause=1)
_stage.callers(port, "/graph/500000", 4, delay=3)
_stage.onset_once_serving(port)
waitress.serve(app, host="127.0.0.1", port=port)
