"""The tasks of the Celery tests and drills. A gate is a file in the worker's folder, and opens when it exists."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from celery import Celery, group
from celery.exceptions import Ignore, Reject

app = Celery("jobs")
app.conf.update(json.loads(os.environ.get("JOBS_SETTINGS", "{}")))


def _wait_at(gate):
    while gate and not Path(os.environ["SHOP_FOLDER"], gate).exists():
        time.sleep(0.05)


@app.task(name="work")
def work(seconds=0):
    time.sleep(seconds)


@app.task(name="hang")
def hang(gate="hang"):
    _wait_at(gate)


@app.task(name="fail")
def fail(how="error"):
    raise {"error": ValueError, "timeout": TimeoutError, "ignore": Ignore, "reject": Reject}[how]()


@app.task(name="die")
def die(how="kill"):
    if how == "exit":
        sys.exit(3)
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="retry", bind=True, max_retries=None)
def retry(self, times, countdown=0, has_cause=True):
    if self.request.retries < times:
        raise self.retry(exc=ConnectionError() if has_cause else None, countdown=countdown)


@app.task(name="parent")
def parent(how="get", gate=None, queue=None):
    _wait_at(gate)
    subtask = work.s().set(queue=queue) if queue else work.s()
    result = group(subtask, subtask.clone())() if how == "group" else subtask.delay()
    if how == "poll":
        while not result.ready():
            time.sleep(0.1)
    elif how == "forget":
        _wait_at("hang")
    else:
        result.get(timeout=3600 if how == "timeout" else None, disable_sync_subtasks=False)
