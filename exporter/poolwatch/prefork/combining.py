"""What must be settled before many processes' snapshots can be added up."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from poolwatch.model.application import PARTS, ApplicationSnapshot, ConnectionPoolSnapshot, ExecutorSnapshot
from poolwatch.model.labels import MAX_NAMES, OTHER
from poolwatch.model.merging import retire
from poolwatch.prefork.record import Record

Pool = ExecutorSnapshot | ConnectionPoolSnapshot
Names = dict[str, frozenset[str]]  # For each part of an application.

_POOLS = ("executors", "connection_pools")


def _at_rest(pool: Pool) -> bool:
    return not (pool.busy or pool.queued if isinstance(pool, ExecutorSnapshot) else pool.in_use or pool.waiters)


def _never_used(pool: Pool) -> bool:
    return _at_rest(pool) and not (pool.submitted if isinstance(pool, ExecutorSnapshot) else pool.acquire.count)


def without_spare_copies(
    processes: Sequence[tuple[int, Record]], servers: Container[int] = ()
) -> list[ApplicationSnapshot]:
    """A fork copies every pool, and a copy that no work can reach would count as free capacity.

    The spare copy is a multiprocessing child's until the child uses it, and otherwise the parent's while at rest.
    `servers` are the processes that take requests. Their copies are never spare, and their children are helpers.
    """
    records = dict(processes)
    spare: set[int] = set()  # By id.
    for pid, record in processes:
        if parent := records.get(record.parent):
            # uvicorn's workers come from multiprocessing too, and are known by their event loops.
            is_helper = (record.is_helper and not record.application.event_loops) or record.parent in servers
            for own, parents in _namesakes(record.application, parent.application):
                if is_helper and pid not in servers and _never_used(own):
                    spare.add(id(own))
                elif record.parent not in servers and _at_rest(parents):
                    spare.add(id(parents))

    def kept(application: ApplicationSnapshot, part: str) -> Any:
        return tuple(retire(pool) if id(pool) in spare else pool for pool in getattr(application, part))

    applications = (record.application for _, record in processes)
    return [replace(one, **{part: kept(one, part) for part in _POOLS}) for one in applications]


def _namesakes(first: ApplicationSnapshot, second: ApplicationSnapshot) -> Iterator[tuple[Pool, Pool]]:
    for part in _POOLS:
        others = {pool.name: pool for pool in getattr(second, part) if pool.members}
        yield from ((pool, others[pool.name]) for pool in getattr(first, part) if pool.members and pool.name in others)


def admit(names: Names, applications: Iterable[ApplicationSnapshot]) -> Names:
    """Add new names while there is room. None is ever dropped, or totals would move from one series to another."""
    applications = list(applications)
    admitted = {}
    for part in PARTS:
        known = names.get(part, frozenset())
        new = {one.name for application in applications for one in getattr(application, part)} - known - {OTHER}
        admitted[part] = known.union(sorted(new)[: MAX_NAMES - len(known)])
    return admitted


def fold(application: ApplicationSnapshot, names: Names) -> ApplicationSnapshot:
    return ApplicationSnapshot(
        **{
            part: tuple(
                one if one.name in names[part] else replace(one, name=OTHER) for one in getattr(application, part)
            )
            for part in PARTS
        }
    )
