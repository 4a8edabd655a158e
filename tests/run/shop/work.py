"""What every version of the service does."""

import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

USES = os.environ.get("SHOP_USES", "").split()
jobs = ThreadPoolExecutor(2, thread_name_prefix="jobs")

if "watch" in USES:
    import poolwatch

    poolwatch.watch(jobs, name="chosen")
if "merge" in USES:
    poolwatch.merge_workers()
if "port" in USES:
    from prometheus_client import start_http_server

    start_http_server(int(os.environ["SHOP_METRICS_PORT"]), "127.0.0.1")


def wrapped(app, middleware):
    if "middleware" not in USES:
        return app
    import poolwatch.middleware

    return getattr(poolwatch.middleware, middleware)(app)


def order():
    return str(jobs.submit(os.getpid).result())


def is_released(gate):
    return Path(os.environ["SHOP_FOLDER"], gate).exists()


def wait_for(gate):
    while not is_released(gate):
        time.sleep(0.02)
    return "released"


def chunks(gate):
    yield b"first"
    wait_for(gate)
    if gate == "broken":
        raise RuntimeError("the body failed")
    yield b"last"


def wedge():
    for _ in range(3):
        jobs.submit(wait_for, "wedge")
    return str(os.getpid())


def hold_the_gil():
    threading.Timer(0.1, ctypes.PyDLL(None).sleep, [600]).start()
    return str(os.getpid())


def metrics():
    from prometheus_client import generate_latest

    return generate_latest()
