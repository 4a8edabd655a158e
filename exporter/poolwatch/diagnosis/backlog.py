"""Why an executor's queue is long, and where it is heading."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowd
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.pace import SLOWER_FACTOR, usual_run_seconds
from poolwatch.diagnosis.trends import RECENT_SECONDS, Change, Trend, failures, mean
from poolwatch.diagnosis.words import code, count, rate, share, span
from poolwatch.model.application import ExecutorSnapshot

Executor = Trend[ExecutorSnapshot]

_MIN_TASKS = 3  # Fewer than this say nothing of the pace.
_STEADY_SECONDS = 3.0  # Rates over less time than this are too rough for a forecast to rest on.
_SOON_SECONDS = 60.0
_LEVEL = 0.1  # Rates that differ by less than this part are taken as equal.


@dataclass(frozen=True, slots=True)
class Flow:
    """Tasks a second, over this many seconds."""

    seconds: float
    accepted: float
    refused: float
    finished: float
    seconds_to_full: float | None
    seconds_to_drain: float | None


def _since_it_queued(trend: Executor) -> Change[ExecutorSnapshot]:
    """The calm or the flood from before the oldest queued task arrived says nothing of where the queue is heading."""
    age = trend.age(trend.now.oldest_queued_at)
    return trend.over(
        min(RECENT_SECONDS, max(age / 2, min(age - 1, _STEADY_SECONDS + 1))) if trend.now.queued else RECENT_SECONDS
    )


def flow(trend: Executor) -> Flow | None:
    pool, change = trend.now, _since_it_queued(trend)
    if not change.seconds:
        return None
    accepted = change.increase(lambda one: one.submitted) / change.seconds
    finished = change.increase(lambda one: sum(one.finished.values())) / change.seconds
    refused = change.increase(_refused) / change.seconds
    growth = accepted - finished
    moving = pool.queued > 0 and not refused and abs(growth) > _LEVEL * max(accepted, finished)
    to_full = max(pool.capacity - pool.queued, 0) / growth if moving and growth > 0 and pool.capacity else None
    to_drain = pool.queued / -growth if moving and growth < 0 else None
    return Flow(change.seconds, accepted, refused, finished, to_full, to_drain)


def _refused(pool: ExecutorSnapshot) -> float:
    return pool.rejected.get("full", 0)


def is_a_batch(trend: Executor) -> bool:
    """Its queue came all at once, as from `map`, and nobody new has had to wait behind it."""
    rates = flow(trend)
    return rates is not None and not (rates.accepted or rates.refused or trend.now.has_callers)


def backlog_finding(trend: Executor, workers: Sequence[Crowd]) -> Finding | None:
    pool, window, rates = trend.now, trend.window, flow(trend)
    waited, refused = trend.age(pool.oldest_queued_at), trend.recent.increase(_refused)
    slow = waited > thresholds.EXECUTOR_QUEUE_WAIT_SECONDS
    fills_soon = rates and waited >= rates.seconds >= _STEADY_SECONDS and (rates.seconds_to_full or inf) < _SOON_SECONDS
    if not (slow or refused or fills_soon or (pool.queue_fullness or 0) > thresholds.EXECUTOR_QUEUE_FULLNESS_RATIO):
        return None
    failed, results = failures(window.outcomes(lambda one: one.finished))
    failing = failed > thresholds.EXECUTOR_SLOW_ERROR_RATIO * results
    offered = refused + trend.recent.increase(lambda one: one.submitted)
    turns_away = refused >= thresholds.OPERATION_MIN_RUNS and refused > thresholds.EXECUTOR_ERROR_RATIO * offered
    kind, headline, story, step, needs = _explain(trend, rates)
    is_held_up = any(one.is_hung and (not results or one.kind == "busy") for one in workers[:1])
    if is_a_batch(trend) and not (refused or failing or is_held_up or kind == "slower-tasks"):
        kind, headline, needs = "batch", "is working through a batch", ""
        story, step = "No more tasks are coming, so nobody new waits behind it.", "Let it finish."
    return Finding(
        kind,
        "info" if kind == "batch" else severity(critical=(slow and failing) or turns_away),
        "risk" if kind == "batch" else "cause",
        "executor",
        pool.name,
        f"Executor {code(pool.name)} {headline}",
        " ".join(facts(story, rates and _forecast(pool, rates))),
        [Step(step)],
        facts(
            f"{share(pool.queued, pool.capacity, 'task')} queued.",
            waited and f"The oldest has waited {span(waited)}.",
            f"{share(pool.busy, pool.max_of_the_busy or pool.max_workers, 'worker')} busy.",
            refused and f"{count(refused, 'task')} refused in the last {span(trend.recent.seconds)}.",
            failing and f"{failed:,.0f} of the last {results:,.0f} tasks failed or timed out.",
        ),
        needs,
    )


def _explain(trend: Executor, rates: Flow | None) -> tuple[str, str, str, str, str]:
    """The kind, the headline, the story, the next step, and what it would need to see."""
    pool = trend.now
    runs = _since_it_queued(trend).durations(lambda one: one.run)
    runs = runs if runs.count >= _MIN_TASKS else trend.window.durations(lambda one: one.run)
    current = mean(runs) if runs.count >= _MIN_TASKS else None
    shed = "Shed or throttle what submits to it; what is already queued will still run."
    unsure = "To tell more traffic from slower tasks it would need"
    if not pool.queued and not (rates and rates.refused and pool.busy):
        return (
            "burst",
            "refused tasks in a burst",
            "Its queue is empty again.",
            "If bursts recur, let more tasks queue.",
            "",
        )
    if rates is None or current is None or not rates.finished:
        needs = f"{unsure} to see a few tasks finish."
        return "backlog", "has a backlog", "Too few tasks have finished lately to measure their pace.", shed, needs

    offered, usual = rates.accepted + rates.refused, usual_run_seconds(pool, current)
    rates_now = f"In the last {span(rates.seconds)} tasks came at {rate(offered)} and ended at {rate(rates.finished)}"
    if usual and current >= SLOWER_FACTOR * usual:
        coped = offered * usual <= (pool.max_workers or pool.busy)
        return (
            "slower-tasks",
            "is behind because its tasks got slower" + ("" if coped else ", and traffic is high too"),
            f"A task takes {span(current)}, against the usual {span(usual)}. {rates_now}; "
            f"at the usual pace the workers would {'keep up' if coped else 'still fall behind'}.",
            "Find what the tasks now wait for. More workers would only press harder on it.",
            "",
        )
    pace = f"A task takes {span(current)}" + (f", against the usual {span(usual)}" if usual else "")
    if rates.seconds_to_drain is not None:
        step = "Let it drain. If callers have given up on the queued tasks, cancel those."
        return "draining", "is working off a flood of tasks", f"{rates_now}. {pace}.", step, ""
    if usual is None:
        needs = f"{unsure} a calm spell to compare with, and this pool has had none."
        return "backlog", "has a backlog", f"{rates_now}. {pace}.", shed, needs
    workers = max(ceil(round(offered * current, 1)), (pool.max_workers or 0) + 1)
    step = f"{shed} To keep up it needs at least {count(workers, 'worker')}."
    return (
        "more-traffic",
        "has more traffic than it can finish",
        f"{rates_now}. {pace}, so slower tasks are not the cause.",
        step,
        "",
    )


def _forecast(pool: ExecutorSnapshot, rates: Flow) -> str:
    if rates.refused:
        return f"The queue is full, and refuses {rate(rates.refused)}."
    if rates.seconds_to_full is not None:
        return f"The queue will be full in about {span(rates.seconds_to_full)}."
    if rates.seconds_to_drain is not None:
        return f"The queue will be empty in about {span(rates.seconds_to_drain)}."
    return f"A new task will wait about {span(pool.queued / rates.finished)}." if pool.queued and rates.finished else ""
