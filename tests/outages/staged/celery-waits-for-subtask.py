"""Mechanism: every Celery child runs a parent task that waits for a subtask, which is queued in Redis behind it and
has no child to run on.

A right diagnosis mentions: that the workers wait for tasks that need a worker, and the line of get().
Report: https://github.com/deis/deis/pull/359
"""

import os
import time

import _stage
import psutil
from celery import Celery, signals

app = Celery("deploys", broker=os.environ["DATABASE_URL"], backend=os.environ["DATABASE_URL"])


@app.task(name="build")
def build(node):
    return node


@app.task(name="deploy")
def deploy(node):
    time.sleep(0.5)
    return build.delay(node).get(disable_sync_subtasks=False)  # culprit


def stop():
    for child in psutil.Process().children():
        child.kill()


def submit():
    deploy.delay(0)
    time.sleep(3)
    _stage.onset(then=stop)
    for node in range(1, 40):
        deploy.delay(node)
        time.sleep(0 if node < 4 else 1)


signals.worker_ready.connect(lambda **_: _stage.background(submit), weak=False)
app.worker_main(["worker", "--concurrency=2", "--loglevel=INFO", "--without-mingle", "--without-gossip"])
