"""Twisted's thread pool, which cannot be watched yet. A program that runs it is told so."""

from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.tracking.discovery import report_unwatched


def _report(module: Any) -> None:
    report_unwatched("Twisted's thread pool", module.ThreadPool, "start")


INTEGRATION = Integration(on_import={"twisted.python.threadpool": _report})
