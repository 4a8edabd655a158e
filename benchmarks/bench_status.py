"""The status page's paths, small and large. Ten times the input must cost no more than about ten times as much."""

import gc
import json
import time
from dataclasses import replace
from statistics import median

from benchmarks.measuring import interleave, median_ratio, report
from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from poolwatch.diagnosis.stacks import group_stacks
from poolwatch.model.application import OperationSnapshot
from poolwatch.model.database import LockWait, Session
from poolwatch.model.threads import ThreadStack
from poolwatch.web.status.report import report as status_report
from poolwatch.web.status.threads import as_text
from tests.diagnosis.snapshots import NOW, application, blocked_workers, full_pool, pile_up, server, took
from tests.servers.http import get
from tests.status.looking import showing

ROUNDS = 7
READINGS = 16  # As many as a page that stays open keeps.
LINEAR = 13  # For ten times the input, with room for caches and noise.


def calm_pools(size):
    idle = {"waiters": 0, "oldest_waiter_at": None, "utilization": 0.1, "hold": took((500, 0.02))}
    for number in range(size // 3):
        yield replace(full_pool([], name=f"pool-{number}", **idle), max_size=10, oldest_checkout_at=None)
        yield replace(blocked_workers(f"workers-{number}"), queued=0, oldest_queued_at=None, stalled_since=None)
        yield OperationSnapshot(f"route-{number}", 1, duration=took((500, 0.02)), finished={"ok": 500})


def jammed_pools(size):
    for number in range(size // 3):
        yield full_pool(range(1000 + 5 * number, 1005 + 5 * number), name=f"pool-{number}")
        yield blocked_workers(f"workers-{number}", f"pool-{number}")
        yield OperationSnapshot(f"route-{number}", 1, duration=took((500, 0.02)), oldest_at=NOW - 70)


def chain(size):
    sessions = [Session(one, "app", "waiting", 30) for one in range(1, size + 2)]
    return server(sessions, [LockWait("row", "shop", "t", (one + 1,), 30, (one,)) for one in range(1, size + 1)])


def separate_locks(size):
    sessions = [Session(one, "app", "idle_in_transaction", 30) for one in range(1, 2 * size + 1)]
    return server(sessions, [LockWait("row", "s", f"t{one}", (size + one,), 30, (one,)) for one in range(1, size + 1)])


# Each gives an application and its databases.
SCENES = {
    "calm pools": lambda size: (application(*calm_pools(size)), []),
    "jammed pools": lambda size: (application(*jammed_pools(size)), [pile_up(range(1000, 1000 + 5 * (size // 3)))]),
    "waiters behind one ALTER": lambda size: (
        application(blocked_workers(), full_pool(range(1000, 1000 + size))),
        [pile_up(range(1000, 1000 + size))],
    ),
    "waiters in one chain": lambda size: (application(), [chain(size)]),
    "waiters on a lock each": lambda size: (application(), [separate_locks(size)]),
}


def refresh(app, databases):
    """What one refresh computes, for all its viewers, once the snapshots are in hand."""
    readings = [Reading(NOW - 4 * back, app) for back in reversed(range(READINGS))]

    def work():
        seen = Observation(readings, DatabaseReading(databases, readings[-1]))
        json.dumps(status_report(seen, diagnose(seen)))

    return work


def dump(size):
    frames = [f"/srv/app/module.py:{line} in function" for line in range(30)]
    threads = [ThreadStack(1, one, f"web_{one}", "web", (*frames, f"a.py:{one // 5} in f")) for one in range(size)]
    return lambda: as_text(group_stacks([threads] * 3))


def milliseconds(work, clock=time.process_time):
    started = clock()
    work()
    return (clock() - started) * 1000


def scale(what, make):
    works = {size: make(size) for size in (6, 100, 1000, 10_000)}
    gc.disable()  # A full collection walks the inputs of every size, and would be charged to the largest.
    times = interleave({size: lambda work=work: milliseconds(work) for size, work in works.items()}, ROUNDS)
    gc.enable()
    for size in (6, 1000):
        report(f"{what.format(f'{size:,}')}, CPU", median(times[size]), "ms")
    for small, large in ((100, 1000), (1000, 10_000)):
        ratio = median_ratio(times[large], times[small])
        report(f"{what.format(f'{large:,}')}, against {small:,}", ratio, "x", at_most=LINEAR)


def over_http(size):
    app, databases = SCENES["jammed pools"](size)
    with showing(lambda: app, *databases) as endpoint:
        for label, path, rounds in [("first", "/api/status", 1), ("shared", "/api/status", 21), ("static", "/", 21)]:
            url = endpoint.url + path
            times = [milliseconds(lambda url=url: get(url), time.perf_counter) for _ in range(rounds)]
            report(f"GET {path}, {label}, {size:,} pools, wall time", median(times), "ms")


if __name__ == "__main__":
    for name, scene in SCENES.items():
        scale(f"/api/status, {{}} {name}", lambda size, scene=scene: refresh(*scene(size)))
    scale("/debug/threads, {} threads", dump)
    over_http(6)
    over_http(1000)
