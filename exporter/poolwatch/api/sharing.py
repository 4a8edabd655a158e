"""poolwatch.merge_workers"""

import atexit
import os
import time
from typing import TYPE_CHECKING

import psutil

from poolwatch.api.registries import books_for, show_all_processes
from poolwatch.prefork import directory, family
from poolwatch.prefork.faults import tell_once
from poolwatch.prefork.member_file import DIRECTORY_VARIABLE, Membership

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry


def merge_workers(registry: "CollectorRegistry | None" = None) -> None:
    """Make /metrics show all of a pre-fork server's workers as one, whichever of them answers.

    Call it as the application loads, whether that is in the master or in each worker. Calling it again is harmless.
    """
    try:
        show_all_processes(Membership.current or _join())
    except OSError as error:
        tell_once("cannot merge the workers' figures", error)
    books_for(registry)


def _join() -> Membership:
    if os.path.isdir(inherited := os.environ.get(DIRECTORY_VARIABLE, "")):
        return Membership(inherited)
    owner = family.master() or psutil.Process()
    membership = Membership(directory.create_or_find(owner.pid, family.birth(owner)))
    os.environ[DIRECTORY_VARIABLE] = membership.directory  # For children that load the application afresh.
    directory.remove_abandoned(beside=membership.directory)
    atexit.register(_remove_as_owner, membership, owner.pid)
    return membership


def _remove_as_owner(membership: Membership, owner: int) -> None:
    if os.getpid() != owner:
        return
    # Workers that have just been killed let go in a moment. A successor, after gunicorn's USR2, does not.
    for _ in range(20):
        membership.leave()
        if not directory.is_in_use(membership.directory):
            directory.remove(membership.directory)
            return
        time.sleep(0.05)
