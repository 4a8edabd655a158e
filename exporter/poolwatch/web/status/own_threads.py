"""The stacks that the page shows, and which of them belong to each finding."""

from collections.abc import Callable, Sequence
from zlib import crc32

from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.stacks import StackGroup, group_stacks
from poolwatch.model.incidents import Json
from poolwatch.model.threads import ThreadStack
from poolwatch.tracking.call_sites import module_at, own_frame, path_of

MAX_GROUPS = 20
MAX_FRAMES = 64
_MAX_FINDINGS = 20  # Those that get their threads.
_MAX_NAMES = 3


def threads_of(seen: Observation, findings: Sequence[Finding]) -> tuple[list[Json], list[list[str]]]:
    """The groups, the first finding's first; and for each finding the ids of its own."""
    groups = group_stacks([sample.stacks for sample in seen.samples]) if seen.samples else []
    groups.sort(key=lambda group: -group.size)
    owned = [_own_groups(seen, one, groups) if rank < _MAX_FINDINGS else [] for rank, one in enumerate(findings)]
    at_work = [group for group in groups if group.pool or group.threads[0].site]
    shown = dict(list({_id(group): group for each in (*owned, at_work) for group in each}.items())[:MAX_GROUPS])
    return list(map(_group, shown.values())), [[key for key in map(_id, each) if key in shown] for each in owned]


def _own_groups(seen: Observation, finding: Finding, groups: Sequence[StackGroup]) -> list[StackGroup]:
    """Those at its line come first."""
    is_own = _membership(seen, finding)
    own = (group for group in groups if any(map(is_own, group.threads)))
    return sorted(own, key=lambda group: not finding.site or group.threads[0].site != finding.site)


def _membership(seen: Observation, finding: Finding) -> Callable[[ThreadStack], bool]:
    name = finding.subject
    match finding.link:
        case "executor":
            return lambda one: one.pool == name
        case "operation":
            return lambda one: one.operation == name
        case "event_loop":
            return lambda one: one.loop == name and one.is_thread
        case "process":
            return lambda one: one.wait.kind in ("gil", "stopped")
        case "broker":
            executors = {queue.now.executor for queue in seen.broker_queues if queue.now.name == name} - {""}
            return lambda one: one.pool in executors
        case "connection_pool":
            pools = (pool.now for pool in seen.connection_pools if pool.now.name == name)
            holders = {held.holder for pool in pools for held in pool.checkouts if not held.holder_has_ended}
            return lambda one: one.key in holders or (one.wait.kind, one.wait.name) == ("pool", name)
        case "database":
            addresses = {address for address, db in seen.servers.items() if db.target == name}
            holders = {
                held.holder
                for pool in seen.connection_pools
                for held in pool.now.checkouts
                if held.session and held.session.address in addresses and not held.holder_has_ended
            }
            return lambda one: one.key in holders or one.wait.peer in addresses
    return lambda one: bool(one.site) and one.site == finding.site


def _id(group: StackGroup) -> str:
    return f"{crc32(ascii((group.pool, group.frames)).encode()):08x}"


def _group(group: StackGroup) -> Json:
    first = group.threads[0]
    return {
        "id": _id(group),
        "count": group.size,
        "unmoved": group.unmoved,
        "executor": group.pool,
        "operations": sorted({one.operation for one in group.threads} - {""})[:_MAX_NAMES],
        "names": [f"{one.name or one.ident} (pid {one.pid})" for one in group.threads[:_MAX_NAMES]],
        "wait": {"kind": first.wait.kind, "name": first.wait.name or first.wait.peer},
        "site": first.site,
        "frames": [
            {"text": frame, "is_own": _is_own(frame, first.site)} for frame in reversed(group.frames[-MAX_FRAMES:])
        ],
    }


def _is_own(frame: str, site: str) -> bool:
    """An application may itself be installed, so its frames are those from the same package as its innermost."""
    packages = {module_at(path).partition(".")[0] for path in (path_of(frame), site.rpartition(":")[0])}
    return bool(site) and len(packages) == 1 and own_frame((frame,)) is not None
