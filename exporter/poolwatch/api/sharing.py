"""poolwatch.merge_workers"""

import atexit
import os
import time
from typing import TYPE_CHECKING

from poolwatch.api.registries import trackers_for
from poolwatch.prefork import directory, process_group
from poolwatch.prefork.publisher import start_publishing
from poolwatch.prefork.store import Store
from poolwatch.prefork.worker_file import WorkerFile
from poolwatch.runtime.environment import DIRECTORY_VARIABLE
from poolwatch.runtime.faults import tell_once
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.registry import process_registry

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry


def merge_workers(registry: "CollectorRegistry | None" = None) -> None:
    """Make /metrics show all of a pre-fork server's workers as one, whichever of them answers.

    Call it as the application loads, whether that is in the master or in each worker. Calling it again is harmless.
    """
    try:
        PROCESS.file = PROCESS.file or _join()
        PROCESS.store = PROCESS.store or Store(PROCESS.file.directory)
        process_registry()
        start_publishing()
    except OSError as error:
        tell_once("cannot merge the workers' figures", error)
    trackers_for(registry)


def _join() -> WorkerFile:
    if os.path.isdir(inherited := os.environ.get(DIRECTORY_VARIABLE, "")):
        return WorkerFile(inherited)
    owner = master.pid if (master := process_group.master()) else os.getpid()
    file = WorkerFile(directory.create_or_find(owner))
    os.environ[DIRECTORY_VARIABLE] = file.directory  # For children that load the application afresh.
    directory.remove_abandoned(beside=file.directory)
    atexit.register(_remove_as_owner, file, owner)
    return file


def _remove_as_owner(file: WorkerFile, owner: int) -> None:
    if os.getpid() != owner:
        return
    # Workers that have just been killed let go in a moment. A successor, after gunicorn's USR2, does not.
    for _ in range(20):
        file.close()
        if not directory.is_in_use(file.directory):
            directory.remove(file.directory)
            return
        time.sleep(0.05)
