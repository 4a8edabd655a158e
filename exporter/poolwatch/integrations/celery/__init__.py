"""Celery's worker: its slots are an executor, its tasks are operations, and its broker's queues are read.

It uses none of Celery's signals, since a program can list their receivers, and they miss a child that is killed.
"""

from types import FrameType

from poolwatch.hooks.integration import Integration, Name
from poolwatch.integrations.celery import consumer, runs, subtasks

# By the module that makes the pool. The thread pool's slots are the worker's, which are reported already.
_NAMES: dict[str, Name] = {"celery.concurrency.thread": False, "celery.backends.redis": "celery-results"}


def _name_made(pool: object, frame: FrameType) -> Name:
    return _NAMES.get(frame.f_globals["__name__"])


INTEGRATION = Integration(
    on_import={**consumer.HOOKS, **runs.HOOKS, **subtasks.HOOKS},
    name_made=_name_made,
    waits={"celery.result": "future"},
    wrappers=("billiard",),
)
