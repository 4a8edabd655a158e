"""What `run` does inside each Python process. The rest of poolwatch loads only once a known library does."""

from __future__ import annotations

import os
import sys

from poolwatch.hooks.imports import after_import, call_hooks
from poolwatch.hooks.index import PACKAGES, integration_for
from poolwatch.prefork.worker_file import WorkerFile
from poolwatch.runtime.environment import DIRECTORY_VARIABLE
from poolwatch.runtime.process import PROCESS

TYPE_CHECKING = False  # Importing typing for it would slow every start.
if TYPE_CHECKING:
    from poolwatch.hooks.imports import Hooks

_unmet = set(PACKAGES)


def install() -> None:
    if (directory := os.environ.get(DIRECTORY_VARIABLE)) and not PROCESS.file:
        PROCESS.file, PROCESS.on_first_tracker = WorkerFile(directory), _publish
        after_import(_hooks_for if sys.orig_argv else _embedded_hooks_for)


def _embedded_hooks_for(module: str) -> Hooks:
    """A server that embeds Python makes its own module without importing it, so it is looked for at each import."""
    for name in _unmet & sys.modules.keys():
        _unmet.discard(name)
        if getattr(sys.modules[name], "__spec__", True) is None:
            call_hooks(_hooks_for, name)
    return _hooks_for(module)


def _hooks_for(module: str) -> Hooks:
    if not (integration := integration_for(module)):
        return ()
    from poolwatch.tracking.discovery import import_hooks

    return import_hooks(integration, module)


def _publish() -> None:
    from poolwatch.prefork.publisher import start_publishing
    from poolwatch.tracking.claims import claim_own_sockets

    claim_own_sockets()
    start_publishing()
