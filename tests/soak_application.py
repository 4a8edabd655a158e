"""What the soak runs: a long-lived process that churns pools and keys, and short-lived workers that do the same."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from sqlalchemy import QueuePool, create_engine, text

import poolwatch
from poolwatch.model.labels import MAX_NAMES

WORKER_ROUNDS = 100
ANY_THREAD = {"check_same_thread": False}


def churn(rounds, pause=0.02):
    """Every pool, operation and key has a name that never comes again."""
    for _ in range(rounds):
        name = f"n{os.getpid()}-{time.monotonic_ns()}"
        engine = poolwatch.watch(create_engine("sqlite://", poolclass=QueuePool, connect_args=ANY_THREAD), name=name)

        def task(key, name=name, engine=engine):
            with poolwatch.operation(name, key=f"{name}-{key}"), engine.connect() as connection:
                connection.execute(text("SELECT 1"))

        with poolwatch.watch(ThreadPoolExecutor(2), name=name) as pool:
            list(pool.map(task, range(20)))
        engine.dispose()
        time.sleep(pause)


if sys.argv[1:] == ["worker"]:
    churn(WORKER_ROUNDS)
else:
    churn(MAX_NAMES + 1, pause=0)  # Series may grow up to the cap on names, so start from there.
    for number in count():
        with subprocess.Popen([sys.executable, __file__, "worker"]) as worker:
            churn(WORKER_ROUNDS)
            if number % 2:
                worker.kill()
