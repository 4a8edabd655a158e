"""Mechanism: the only thread that drains a bounded queue dies of an exception, so the producers of this pipeline,
which serves no requests, block in put() for good.

A right diagnosis mentions: that the queue is full and its consumer is dead, and the put() or the line that raised.
Report: https://github.com/tilezen/tilequeue/issues/131
"""

import itertools
import queue
import threading
import time

import _stage

tiles = queue.Queue(maxsize=10)
coordinates = itertools.count()


def render():
    for coordinate in coordinates:
        time.sleep(0.3)
        tiles.put({"zoom": 3} if coordinate != 30 else {})  # culprit


def store():
    while True:
        print("stored at zoom", tiles.get()["zoom"], flush=True)  # culprit


renderers = [threading.Thread(target=render, name=f"render-{number}") for number in range(3)]
for thread in (*renderers, threading.Thread(target=store, name="store")):
    thread.start()
time.sleep(4.5)
_stage.onset()
for thread in renderers:
    thread.join()
