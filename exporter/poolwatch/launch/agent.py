"""What `run` does inside each Python process. The rest of poolwatch loads only once a known library does."""

from __future__ import annotations

import os

from poolwatch.hooks.imports import after_import
from poolwatch.hooks.index import integration_for
from poolwatch.prefork.worker_file import WorkerFile
from poolwatch.runtime.environment import DIRECTORY_VARIABLE
from poolwatch.runtime.process import PROCESS

TYPE_CHECKING = False  # Importing typing for it would slow every start.
if TYPE_CHECKING:
    from poolwatch.hooks.imports import Hooks


def install() -> None:
    if (directory := os.environ.get(DIRECTORY_VARIABLE)) and not PROCESS.file:
        PROCESS.file, PROCESS.on_first_tracker = WorkerFile(directory), _publish
        after_import(_hooks_for)


def _hooks_for(module: str) -> Hooks:
    if not (integration := integration_for(module)):
        return ()
    from poolwatch.tracking.discovery import import_hooks

    return import_hooks(integration, module)


def _publish() -> None:
    from poolwatch.prefork.publisher import start_publishing

    start_publishing()
