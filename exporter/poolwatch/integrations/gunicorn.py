"""gunicorn's gthread worker, whose requests queue behind a ThreadPoolExecutor."""

from types import FrameType
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, Name, PoolClass, Trackers
from poolwatch.hooks.patching import require
from poolwatch.tracking.discovery import track


def _track(worker: Any) -> Trackers:
    require(worker, "tpool")
    if worker.tpool is None:
        raise UnsupportedPoolError("this gunicorn worker has no thread pool yet: watch it in post_worker_init")
    return track(worker.tpool)


def _name_made(pool: object, frame: FrameType) -> Name:
    module = frame.f_globals["__name__"]
    if module.startswith("gunicorn.ctl."):
        return False  # The control socket's event loop is not the program's.
    return "gunicorn" if frame.f_code.co_name == "get_thread_pool" else None


INTEGRATION = Integration(pools=(PoolClass("", "ThreadWorker", _track),), name_made=_name_made)
