"""Whether an executor is deadlocked, stalled or only busy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.backlog import Executor, backlog_finding, is_a_batch
from poolwatch.diagnosis.crowds import Crowd, Crowds, blamed, story
from poolwatch.diagnosis.findings import Finding, Step, Subject, facts, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import Trend, upper_bound
from poolwatch.diagnosis.words import code, count, share, span

_SEPARATE_POOL = Step("Give subtasks a pool of their own, so that no task waits for one that is queued behind it.")
_RESTART = Step("Save the thread dump, then restart the process. Its queued tasks will be lost.")
_NEVER_ENDED_SECONDS = 20.0  # For a pool with no task to compare with.


def executor_findings(seen: Observation, trend: Executor, crowds: Crowds) -> Iterator[Finding]:
    pool, workers = trend.now, crowds.workers(trend.now.name)
    if serves_requests := any(one.now.executor == pool.name for one in seen.listeners):
        trend = Trend([*trend.points[:-1], (trend.points[-1][0], replace(pool, has_callers=True))])
    jam = _deadlock(trend, workers)
    if not jam and (
        jam := _stall(seen, trend, workers) or _all_hung(trend, workers) or backlog_finding(trend, workers)
    ):
        jam = _with_evidence(jam, trend, workers, crowds)
    if jam:
        waited, noun = trend.age(pool.oldest_queued_at), "request" if serves_requests else "task"
        if serves_requests and waited > thresholds.EXECUTOR_REQUEST_WAIT_SECONDS:
            jam = replace(jam, severity="critical", role="cause")
        taken = share(pool.busy, pool.max_of_the_busy or pool.max_workers, "worker")
        harm = f"{taken} of {code(pool.name)} are taken, with {count(pool.queued, noun)} queued for {span(waited)}"
        yield replace(jam, harm=harm) if serves_requests and pool.queued else jam
    elif (running := trend.age(pool.oldest_running_at)) > thresholds.EXECUTOR_STUCK_SECONDS:
        hung = [one for one in workers if one.is_hung]
        yield from [_one_stuck(pool.name, running, hung)] if hung or not workers else ()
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


def _with_evidence(jam: Finding, trend: Executor, workers: Sequence[Crowd], crowds: Crowds) -> Finding:
    """What its workers wait for decides what it follows from, and the first step."""
    pool, crowd = trend.now, blamed(workers)
    waiting = sorted(pool.workers_waiting_for.items(), key=lambda pair: -pair[1])
    because: list[Subject] = [("connection_pool", name) for name, size in waiting if 3 * size >= pool.busy]
    if not crowd or jam.kind in ("more-traffic", "draining", "batch"):
        return replace(jam, because=tuple(because), evidence=facts(*jam.evidence, story(workers, "busy worker")))
    return replace(
        jam,
        story=" ".join(facts(story(workers, "busy worker"), crowds.holders(crowd), jam.story)),
        steps=[Step(crowd.why.advice), *jam.steps],
        needs="",
        site=crowd.site,
        because=(*filter(None, [crowd.because]), *because),
        waits_for=crowd.key,
    )


def _one_stuck(name: str, running: float, hung: Sequence[Crowd]) -> Finding:
    return Finding(
        "task-stuck",
        "warning",
        "risk",
        "executor",
        name,
        f"A task of executor {code(name)} has run for {span(running)}",
        " ".join(facts(story(hung, "busy worker"), "Other tasks are not held up yet.")),
        [Step(hung[0].why.advice if hung else "Find it in the thread dump.")],
        site=hung[0].site if hung else "",
    )


def _standstill(trend: Executor) -> str:
    pool = trend.now
    queued = f"with {pool.queued:,} queued" if pool.queued else "and callers give up on theirs"
    return f"No task has ended for {span(trend.age(pool.stalled_since))}, {queued}."


def _deadlock(trend: Executor, workers: Sequence[Crowd]) -> Finding | None:
    pool = trend.now
    stalled = trend.age(pool.stalled_since)
    all_parents = pool.workers_with_queued_children * pool.members >= (pool.max_workers or pool.busy) > 0
    # A parent that waits for anything else has not yet come to wait for its children.
    could_be_waiting = not workers or workers[0].kind not in ("pool", "computation", "child")
    if pool.deadlocked:
        kind, state, needs = "deadlock", "is deadlocked", ""
        told = (
            f"Every worker{' of one of its pools' if pool.members > 1 else ''} waits, with no timeout, for a task that "
            "cannot start until a worker is free. It will not recover, even when whatever slowed it does."
        )
    elif all_parents and could_be_waiting and stalled > thresholds.EXECUTOR_BACKLOG_SECONDS:
        kind, state = "probable-deadlock", "is stalled, and probably deadlocked"
        needs = "For proof it would need the parents to wait on futures: a latch looks the same dead or alive."
        told = "Every busy worker has children queued in its own pool, and if it waits for them they can never start."
    else:
        return None
    return Finding(
        kind,
        severity(critical=pool.deadlocked or stalled > thresholds.EXECUTOR_STALLED_SECONDS),
        "cause",
        "executor",
        pool.name,
        f"Executor {code(pool.name)} {state}",
        " ".join(facts(told, story(workers, "busy worker"))),
        [_RESTART, _SEPARATE_POOL],
        facts(pool.queued and _standstill(trend)),
        needs,
        site=workers[0].site if workers else "",
        waits_for=workers[0].key if workers else "",
    )


def _stall(seen: Observation, trend: Executor, workers: Sequence[Crowd]) -> Finding | None:
    """A pause is judged against how long this pool's tasks take, and with none to go by, against what they wait for."""
    pool = trend.now
    stalled, usual = trend.age(pool.stalled_since), upper_bound(pool.run, 0.9)
    is_hung = any(one.is_hung for one in workers[:1])
    least = thresholds.EXECUTOR_QUEUE_WAIT_SECONDS if is_hung else thresholds.EXECUTOR_BACKLOG_SECONDS
    if usual is not None and not (is_hung and pool.run.count == _timeouts(trend)):
        limit = max(least, 3 * usual)
    elif workers and not is_hung and is_a_batch(trend):
        return None
    else:
        limit = least if is_hung else thresholds.EXECUTOR_STALLED_SECONDS
    if stalled <= limit:
        return None
    cpu = seen.cpu_cores
    return Finding(
        "stalled",
        severity(critical=stalled > thresholds.EXECUTOR_STALLED_SECONDS),
        "cause",
        "executor",
        pool.name,
        f"Executor {code(pool.name)} is stalled",
        _standstill(trend),
        [Step("A restart frees its workers until it happens again, and loses the queued tasks.")],
        facts(
            f"{share(pool.busy, pool.max_of_the_busy or pool.max_workers, 'worker')} busy.",
            usual and f"Nine tasks in ten end within {span(usual)}.",
            cpu is not None and f"CPU is at {cpu:.0%} of a core.",
        ),
        "To say what the workers wait for it would need their stacks, from the thread dump.",
    )


def _timeouts(trend: Executor) -> float:
    return trend.now.finished.get("timeout", 0)


def _all_hung(trend: Executor, workers: Sequence[Crowd]) -> Finding | None:
    """Every worker is taken for good, though nothing is queued: callers wait for those very tasks, or have left."""
    pool = trend.now
    starts = [one.since for crowd in workers for one in crowd.stacks if one.since]
    if (
        pool.queued
        or (pool.utilization or 0) < 1
        or not starts
        or trend.age(pool.oldest_running_at) < trend.age(max(starts))
    ):
        return None
    usual, youngest = upper_bound(pool.run, 0.99), trend.age(max(starts))
    is_hung = all(one.is_hung for one in workers[:1])
    if usual is None:
        is_stuck = is_hung and youngest > _NEVER_ENDED_SECONDS
    else:
        is_stuck = (
            not workers[0].is_idle
            and workers[0].is_unmoved
            and youngest > max(thresholds.EXECUTOR_BACKLOG_SECONDS, 3 * usual)
        )
        is_stuck = is_stuck and (is_hung or pool.run.count >= thresholds.OPERATION_MIN_RUNS)
    if not is_stuck:
        return None
    return Finding(
        "workers-hung",
        severity(critical=is_hung and youngest > thresholds.EXECUTOR_STALLED_SECONDS),
        "cause",
        "executor",
        pool.name,
        f"Every worker of executor {code(pool.name)} is stuck",
        f"None has ended a task for {span(youngest)}, so the next one will wait.",
        [],
        facts(usual and f"Its tasks have ended within {span(usual)}."),
    )
