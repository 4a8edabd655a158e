"""gunicorn's gthread worker, whose requests queue behind a ThreadPoolExecutor."""

from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.adapters import Ledgers, thread_pool
from poolwatch.instrument.hooking import require


def attach(worker: Any) -> Ledgers:
    require(worker, "tpool")
    if worker.tpool is None:
        raise UnsupportedPoolError("this gunicorn worker has no thread pool yet: watch it in post_worker_init")
    return thread_pool.attach(worker.tpool)
