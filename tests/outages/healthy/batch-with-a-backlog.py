"""A nightly export hands thousands of items to a small executor, and feeds a writer through a bounded queue.

Both queues are long by design, and both drain steadily.
"""

import queue
import time
from concurrent.futures import ThreadPoolExecutor

import _stage
import requests

CATALOGUE = _stage.upstream()
rows = queue.Queue(maxsize=5)


def export(item):
    requests.get(f"{CATALOGUE}/1.5", timeout=30).raise_for_status()
    rows.put(item)


def write():
    while True:
        rows.get()
        time.sleep(0.8)  # The destination's rate limit.


_stage.background(write)
with ThreadPoolExecutor(3) as executor:
    exports = [executor.submit(export, item) for item in range(2000)]
    _stage.onset(660)
    for one in exports:
        one.result()
