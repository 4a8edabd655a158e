"""Whether an executor is deadlocked, stalled or only busy."""

from collections.abc import Iterator
from dataclasses import replace

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.backlog import Executor, backlog_finding
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.stacks import own_frames
from poolwatch.diagnosis.trends import quantile
from poolwatch.diagnosis.words import code, count, listed, place, share, span, wait

_FRAMES_SHOWN = 3
_SEPARATE_POOL = Step("Give subtasks a pool of their own, so that no task waits for one that is queued behind it.")
_RESTART = Step("Save the thread dump, then restart the process. Its queued tasks will be lost.")


def executor_findings(seen: Observation, trend: Executor, short_pools: set[str]) -> Iterator[Finding]:
    """`short_pools` are the connection pools that keep callers waiting."""
    pool = trend.now
    whereabouts = _whereabouts(seen, pool.name)
    jam = _deadlock(trend, whereabouts) or _stall(seen, trend, whereabouts) or backlog_finding(trend, whereabouts)
    upstream = sorted(short_pools.intersection(pool.workers_waiting_for))
    if jam and upstream and not jam.kind.endswith("deadlock"):
        waiting, pools = sum(map(pool.workers_waiting_for.__getitem__, upstream)), listed(list(map(code, upstream)))
        story = f"{share(waiting, pool.max_workers, 'worker')} {wait(waiting)} for pool {pools}. {jam.story}"
        yield replace(jam, role="effect", story=story, steps=[Step(f"Free pool {pools} first.")], needs="")
    elif jam:
        yield jam
    elif (running := trend.age(pool.oldest_running_at)) > thresholds.EXECUTOR_STUCK_SECONDS:
        headline = f"A task of executor {code(pool.name)} has run for {span(running)}"
        steps = [Step("Find it in the thread dump, and give the call that it is in a timeout.")]
        story = "Other tasks are not held up yet."
        yield Finding("task-stuck", "warning", "risk", "executor", pool.name, headline, story, steps)
    if pool.nested_submits and not (jam and jam.kind.endswith("deadlock")):
        yield Finding(
            "nested-submit",
            "info",
            "risk",
            "executor",
            pool.name,
            f"Executor {code(pool.name)} submits tasks to itself",
            "If its tasks wait for those subtasks, it will deadlock the first time that every worker holds a parent.",
            [_SEPARATE_POOL],
            [f"{count(pool.nested_submits, 'nested submit')}, and {count(pool.nested_waits, 'wait')} on a future."],
        )


def _whereabouts(seen: Observation, pool: str) -> str:
    if not (group := seen.commonest_stacks.get(pool)):
        return ""
    threads = len(group.threads)
    where = ", from ".join(map(place, own_frames(group.frames)[:_FRAMES_SHOWN]))
    return (
        f"{threads / group.pool_threads:.0%} of busy workers ({threads:,}, {group.unmoved:,} unmoved) are at {where}."
    )


def _standstill(trend: Executor) -> str:
    pool = trend.now
    return f"No task has ended for {span(trend.age(pool.stalled_since))}, with {pool.queued:,} queued."


def _deadlock(trend: Executor, whereabouts: str) -> Finding | None:
    pool = trend.now
    if not pool.deadlocked:
        return None
    return Finding(
        "deadlock",
        "critical",
        "cause",
        "executor",
        pool.name,
        f"Executor {code(pool.name)} is deadlocked",
        f"Every worker{' of one of its pools' if pool.members > 1 else ''} waits, with no timeout, for a task that "
        "cannot start until a worker is free. It will not recover, even when whatever slowed it does.",
        [_RESTART, _SEPARATE_POOL],
        facts(pool.queued and _standstill(trend), whereabouts),
    )


def _stall(seen: Observation, trend: Executor, whereabouts: str) -> Finding | None:
    pool = trend.now
    stalled = trend.age(pool.stalled_since)
    critical = stalled > thresholds.EXECUTOR_STALLED_SECONDS
    # Sooner than the alert, once the pause is far longer than this pool's tasks take.
    longest_usual = quantile(pool.run, 0.9)
    unusual = longest_usual is not None and stalled > max(thresholds.EXECUTOR_BACKLOG_SECONDS, 3 * longest_usual)
    all_parents = pool.workers_with_queued_children * pool.members >= (pool.max_workers or pool.busy) > 0
    if all_parents and stalled > thresholds.EXECUTOR_BACKLOG_SECONDS:
        return Finding(
            "probable-deadlock",
            severity(critical=critical),
            "cause",
            "executor",
            pool.name,
            f"Executor {code(pool.name)} is stalled, and probably deadlocked",
            f"{_standstill(trend)} Every busy worker has children queued in its own pool, and if it waits for them "
            "they can never start.",
            [_RESTART, _SEPARATE_POOL],
            facts(whereabouts),
            "For proof it would need the parents to wait on futures: a latch looks the same dead or alive.",
        )
    if not (critical or unusual):
        return None
    cpu = seen.cpu_cores
    return Finding(
        "stalled",
        severity(critical=critical),
        "cause",
        "executor",
        pool.name,
        f"Executor {code(pool.name)} is stalled",
        " ".join(facts(_standstill(trend), whereabouts)),
        [Step("Restore whatever the workers wait for, or restart the process. Then give that call a timeout.")],
        facts(
            f"{share(pool.busy, pool.max_workers, 'worker')} busy.",
            longest_usual and f"Nine tasks in ten end within {span(longest_usual)}.",
            cpu is not None and f"CPU is at {cpu:.0%} of a core.",
        ),
        "" if whereabouts else "To say where the workers are it would need their stacks, from the thread dump.",
    )
