"""What a server's worker could not say for itself, because it was frozen or killed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from time import monotonic

from poolwatch.model.application import ApplicationSnapshot, ExecutorSnapshot
from poolwatch.model.listeners import Claim
from poolwatch.prefork.record import Record

_FROZEN_SECONDS = 2.5  # Five records in a row have failed to come.
_SLACK_SECONDS = 1.0  # Masters count in whole seconds.


@dataclass(frozen=True, slots=True)
class ServerWorker:
    """One process's part of a server's executor."""

    claim: Claim
    pool: ExecutorSnapshot
    is_frozen: bool


def server_workers(record: Record, claims: Iterable[Claim]) -> list[ServerWorker]:
    """A request that takes the GIL at once is never published. So a frozen worker counts as busy with one."""
    by_name = {claim.executor: claim for claim in claims}
    read_at = min((one.read_at for one in record.application.processes if one.read_at), default=monotonic())
    is_frozen = monotonic() - read_at > _FROZEN_SECONDS and not record.is_leaving
    workers = []
    for pool in record.application.executors:
        if claim := by_name.get(pool.name):
            if is_frozen and pool.members and not pool.busy:
                pool = replace(pool, busy=1, oldest_running_at=read_at)
            workers.append(ServerWorker(claim, pool, is_frozen))
    return workers


def unfinished(record: Record, claims: Iterable[Claim]) -> ApplicationSnapshot:
    """The totals to add for the requests of a process that has just died."""
    totals = []
    published = {pool.name: pool.busy for pool in record.application.executors}
    for worker in server_workers(record, claims):
        pool, timeout = worker.pool, worker.claim.timeout
        running = published[pool.name]
        if timeout and pool.oldest_running_at and monotonic() - pool.oldest_running_at > timeout - _SLACK_SECONDS:
            submitted, finished = pool.busy - running, {"timeout": pool.busy, "cancelled": pool.queued}
        elif record.is_leaving:
            submitted, finished = 0, {"cancelled": running + pool.queued}
        else:
            submitted, finished = 0, {"error": running, "cancelled": pool.queued}
        totals.append(ExecutorSnapshot(pool.name, submitted=submitted, finished=finished))
    return ApplicationSnapshot(executors=tuple(totals))
