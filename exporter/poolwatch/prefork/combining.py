"""What must be settled before many processes' snapshots can be added up."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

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


def without_spare_copies(records: Mapping[int, Record]) -> list[ApplicationSnapshot]:
    """A fork copies every pool, and a copy that no work can reach would count as free capacity.

    The spare copy is a multiprocessing child's until the child uses it, and otherwise the parent's while at rest.
    """
    applications = {pid: record.application for pid, record in records.items()}
    for part in _POOLS:
        live: dict[int, dict[str, Pool]] = {
            pid: {pool.name: pool for pool in getattr(one, part) if pool.members} for pid, one in applications.items()
        }
        spare: dict[int, set[str]] = {}
        for pid, record in records.items():
            parents = live.get(record.parent, {})
            for name in live[pid].keys() & parents.keys():
                # uvicorn's workers come from multiprocessing too, and are known by their event loops.
                if record.is_helper and not record.application.event_loops and _never_used(live[pid][name]):
                    spare.setdefault(pid, set()).add(name)
                elif _at_rest(parents[name]):
                    spare.setdefault(record.parent, set()).add(name)
        for pid, names in spare.items():
            pools = tuple(retire(pool) if pool.name in names else pool for pool in getattr(applications[pid], part))
            applications[pid] = replace(applications[pid], **{part: pools})
    return list(applications.values())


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
