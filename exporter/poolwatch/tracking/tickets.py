"""Who waits for a connection, and then holds it."""

import threading
from typing import TYPE_CHECKING

from poolwatch.model.application import UNROUTED
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.call_sites import Site
from poolwatch.tracking.owners import Owner, current_owner, has_ended, is_thread
from poolwatch.tracking.requests import CURRENT

if TYPE_CHECKING:
    from poolwatch.tracking.executors import ExecutorTracker

_WORKERS, _REQUESTS = PROCESS.workers, PROCESS.requests


class Ticket:
    __slots__ = ("_task", "owner", "request", "site")
    site: Site | None

    def __init__(self) -> None:
        self.owner = current_owner()
        # A task that a request left running has its context still.
        self.request = request if (request := CURRENT.get()) in _REQUESTS else None
        self._task = None
        if _WORKERS and (worker := _WORKERS.get(thread := threading.get_ident())):
            # Not the task itself, whose result may be the very connection, which must stay collectable.
            self._task = (thread, id(worker[1]), worker[0].running.since.get(worker[1]))

    @property
    def executor(self) -> "ExecutorTracker | None":
        """The one whose task asked for the connection, while that task runs."""
        if not (self._task and (worker := _WORKERS.get(self._task[0]))):
            return None
        return worker[0] if self._task[1:] == (id(worker[1]), worker[0].running.since.get(worker[1])) else None

    @property
    def holder(self) -> Owner:
        """A request holds what one of its threads took for it, once that thread has gone on to other work."""
        is_handed_back = has_ended(self.owner) or (is_thread(self.owner) and not self.executor)
        return self.request.owner if self.request and is_handed_back else self.owner

    @property
    def has_ended(self) -> bool:
        """Whether all the work that took the connection is over. A thread outlives its tasks and requests."""
        if self.executor or self.request in _REQUESTS:
            return False
        owners = (self.owner, self.request.owner) if self.request else (self.owner,)
        return all(has_ended(owner) or (is_thread(owner) and bool(self.request or self._task)) for owner in owners)

    @property
    def operation(self) -> str:
        """The name of its request. That of any other operation comes with its holder's stack."""
        return self.request.name or self.request.tracker(UNROUTED).name if self.request else ""
