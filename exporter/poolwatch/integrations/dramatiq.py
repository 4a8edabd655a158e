"""Dramatiq's workers, which cannot be watched yet. A program that runs them is told so."""

from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.tracking.discovery import report_unwatched


def _report(module: Any) -> None:
    report_unwatched("Dramatiq", module.Worker, "start")


INTEGRATION = Integration(on_import={"dramatiq.worker": _report})
