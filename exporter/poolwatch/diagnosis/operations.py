"""What callers feel: operations and tasks that loop, fail or crawl, and event loops that do not turn."""

from collections.abc import Iterator

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import WINDOW_SECONDS, Trend, count_within, failures, mean, quantile
from poolwatch.diagnosis.words import code, count, rate, span
from poolwatch.model.application import EventLoopSnapshot, ExecutorSnapshot, OperationSnapshot

Operation = Trend[OperationSnapshot]

_MIN_RUNS = 3  # Fewer, failed or prompt, are no pattern.
_READ_THE_LOG = Step("Deal with any cause above first. Otherwise the application's log has the errors.")


def operation_findings(seen: Observation, trend: Operation) -> Iterator[Finding]:
    operation = trend.now
    if operation.max_repeats >= thresholds.OPERATION_REPEATS:
        yield _retry_loop(seen, trend)

    name, durations = code(operation.name), trend.window.durations(lambda one: one.duration)
    limit, p99, oldest = thresholds.OPERATION_P99_SECONDS, quantile(durations, 0.99), trend.age(operation.oldest_at)
    prompt, runs = count_within(operation.duration, limit), operation.duration.count
    # The page has no latency budgets, so work that has nearly always been slow is taken to be slow by nature.
    slow_by_nature = prompt <= 0.1 * runs
    # Runs that hang are in no histogram until they end.
    hanging = oldest > limit and prompt >= max(0.9 * runs, _MIN_RUNS)
    slow = (p99 or 0) > limit or hanging
    ratio, failed = _failure_ratio(trend)
    failing = ratio > (thresholds.OPERATION_SLOW_ERROR_RATIO if slow else thresholds.OPERATION_ERROR_RATIO)
    stuck = oldest > thresholds.OPERATION_STUCK_SECONDS
    if not (failing or stuck or (slow and not slow_by_nature)):
        return
    state = " and ".join(facts(slow and "slow", failing and "failing")) or "stuck"
    story = facts(
        failing and failed,
        slow and p99 and p99 > limit and f"Its p99 is about {span(p99)}, and its mean {span(mean(durations) or 0)}.",
        oldest > limit and f"{count(operation.in_progress, 'run')} in progress, the oldest for {span(oldest)}.",
    )
    yield Finding(
        f"operation-{state.replace(' ', '-')}",
        severity(critical=failing),
        "effect",
        "operation",
        operation.name,
        f"Operation {name} is {state}",
        " ".join(story),
        [_READ_THE_LOG if failing else Step("Deal with any cause above first. Otherwise read the thread dump.")],
    )


def _retry_loop(seen: Observation, trend: Operation) -> Finding:
    operation = trend.now
    key = max(operation.repeats, key=operation.repeats.__getitem__)
    runs = trend.recent.rate(lambda one: one.duration.count)
    failed, results = failures(trend.recent.outcomes(lambda one: one.finished))
    return Finding(
        "retry-loop",
        "critical",
        "cause",
        "operation",
        operation.name,
        f"Operation {code(operation.name)} is in a retry loop",
        f"Key {code(key)} should run once, and ran {operation.max_repeats:,} times in the last minute."
        + (" The runs end without an error, so whatever marks it done fails silently." if failed < results / 2 else ""),
        [
            Step(f"Take {code(key)} out of circulation: mark it failed, or pause its consumer."),
            Step("Then limit the attempts, back off between them, and check that the status update changes a row."),
        ],
        facts(
            runs is not None and f"The operation now runs at {rate(runs)}.",
            seen.cpu_cores is not None and f"CPU is at {seen.cpu_cores:.0%} of a core.",
        ),
    )


def _failure_ratio(trend: Operation | Trend[ExecutorSnapshot]) -> tuple[float, str]:
    """Over the window; but until that holds enough to judge by, a bad record since the start counts too."""
    window = trend.window
    failed, results = failures(window.outcomes(lambda one: one.finished))
    when = f"in the last {span(window.seconds)}"
    if failed < _MIN_RUNS and results < thresholds.OPERATION_MIN_RUNS and window.seconds < WINDOW_SECONDS:
        (failed, results), when = failures(trend.now.finished), "since the process started"
    ratio = failed / results if failed >= _MIN_RUNS else 0.0
    return ratio, f"{failed:,.0f} of {results:,.0f} ({ratio:.0%}) failed or timed out {when}."


def failing_tasks(trend: Trend[ExecutorSnapshot]) -> Finding | None:
    ratio, story = _failure_ratio(trend)
    if ratio <= thresholds.EXECUTOR_ERROR_RATIO:
        return None
    name = trend.now.name
    headline = f"Tasks of executor {code(name)} are failing"
    return Finding("tasks-failing", "critical", "effect", "executor", name, headline, story, [_READ_THE_LOG])


def blocked_loop(trend: Trend[EventLoopSnapshot]) -> Finding | None:
    loop, limit = trend.now, thresholds.EVENT_LOOP_LAG_SECONDS
    blocked, p99 = trend.age(loop.blocked_since), quantile(trend.window.durations(lambda one: one.lag), 0.99) or 0
    if max(blocked, p99) <= limit:
        return None
    return Finding(
        "event-loop-blocked",
        # Its pools' waiters stand still with it, and it must not rank below them.
        severity(critical=blocked > thresholds.CONNECTION_ACQUIRE_CRITICAL_SECONDS),
        "cause",
        "event_loop",
        loop.name,
        f"Event loop {code(loop.name)} is {'blocked' if blocked > limit else 'lagging'}",
        f"It has run nothing else for {span(blocked)}." if blocked > limit else f"Its p99 lag is {span(p99)}.",
        [Step("Find the blocking call in the thread dump, and move it to a thread.")],
    )
