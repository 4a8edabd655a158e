"""What callers feel: operations that loop, fail, crawl or hang."""

from collections.abc import Iterator, Sequence

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowd, Crowds, blamed, story
from poolwatch.diagnosis.database_use import own_connections
from poolwatch.diagnosis.failures import READ_THE_LOG, Failures, failures_of
from poolwatch.diagnosis.findings import Finding, Step, Subject, facts, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import Trend, count_within, failures, mean, quantile, upper_bound
from poolwatch.diagnosis.words import bounded, code, count, place, rate, span
from poolwatch.model.application import UNROUTED, OperationSnapshot

Operation = Trend[OperationSnapshot]

_MIN_RUNS = 3  # Fewer prompt ones are no pattern.
_NEVER_ENDED_SECONDS = 20.0  # For an operation with no run to compare with.
_MANY_CONNECTIONS = 50
_SEE_THREADS = Step("Read the thread dump while a run is slow.")


def operation_findings(seen: Observation, trend: Operation, crowds: Crowds, *, is_a_hog: bool) -> Iterator[Finding]:
    """A hog is named by the finding of the pool that it has taken up, and is no victim of that."""
    operation = trend.now
    if operation.max_repeats >= thresholds.OPERATION_REPEATS:
        yield _retry_loop(seen, trend)

    limit, durations = thresholds.OPERATION_P99_SECONDS, trend.window.durations(lambda one: one.duration)
    oldest, is_lagging = trend.age(operation.oldest_at), (quantile(durations, 0.99) or 0) > limit
    runs, failed = crowds.runs(operation.name) if oldest else [], failures_of(seen, trend)
    state = _pace(trend, runs, is_lagging)
    failing = failed.ratio > (
        thresholds.OPERATION_SLOW_ERROR_RATIO if state == "slow" else thresholds.OPERATION_ERROR_RATIO
    )
    pace = facts(
        is_lagging and f"Its p99 is {bounded(durations, 0.99)}, and its mean {span(mean(durations) or 0)}.",
        oldest > limit and f"{count(operation.in_progress, 'run')} in progress, the oldest for {span(oldest)}.",
        story(runs, "run") if oldest > limit or is_lagging else "",
    )
    if not failing and (is_a_hog or not state):
        if pace and not is_a_hog and operation.name != UNROUTED:
            yield _excused(seen, operation.name, pace, runs[0].key if runs else "")
        return
    crowd = blamed(runs) if pace else None
    site, suspect, advice = _database_suspect(seen, crowds, failed) if failing else ("", "", "")
    because: list[Subject] = [*(failed.because if failing else ()), ("operation", operation.name)]  # Its retry loop.
    if crowd and crowd.because:
        because.append(crowd.because)
    if crowd and crowd.kind == "lock" and crowd.stacks[0].pool:  # A deadlock has several lines, and one story.
        because.append(("executor", crowd.stacks[0].pool))
    if crowd and crowd.stacks[0].loop:
        because.append(("event_loop", crowd.stacks[0].loop))
    advice = advice or (crowd.why.advice if crowd else "")
    state = " and ".join(facts(state, failing and "failing"))
    yield Finding(
        f"operation-{state.replace(' ', '-').replace('stuck-and', 'slow-and')}",
        severity(critical=failing and failed.is_sure),
        "cause",
        "operation",
        operation.name,
        f"Operation {code(operation.name)} is {state}",
        " ".join(facts(failing and failed.story, *pace, suspect or crowds.holders(crowd))),
        [Step(advice) if advice else READ_THE_LOG if failing else _SEE_THREADS],
        site=site or (crowd.site if crowd else ""),
        because=(*because, *_slowed_by(seen, trend, crowd, state)),
        waits_for=crowd.key if crowd else "",
    )


def _pace(trend: Operation, runs: Sequence[Crowd], is_lagging: bool) -> str:
    """Either "slow" or "stuck"; or empty where nothing is slow, or it is so by nature."""
    operation, limit = trend.now, thresholds.OPERATION_P99_SECONDS
    oldest, ended = trend.age(operation.oldest_at), operation.duration.count
    prompt = count_within(operation.duration, limit)
    is_usually_prompt = prompt >= max(0.9 * ended, _MIN_RUNS)
    # A stream, or a long poll: it waits for something to tell, and that takes as long as it takes.
    open_ended = ("idle",) if is_usually_prompt else ("idle", "event", "sleep")
    if runs and all(one.kind in open_ended or one.stacks[0].is_streaming for one in runs):
        return ""
    is_hung = any(one.is_hung for one in runs)
    # The page has no latency budgets, so work that has nearly always been slow is taken to be slow by nature.
    # Runs that hang are in no histogram until they end.
    is_held_up = any(one.because for one in runs if one.kind != "socket") and oldest > limit
    if (is_lagging and prompt > 0.1 * ended) or (oldest > limit and is_usually_prompt) or is_held_up:
        return "slow"
    longest = max(3 * (upper_bound(operation.duration, 1) or 0), _NEVER_ENDED_SECONDS)
    is_beyond_its_nature = is_hung and oldest > longest
    return (
        "stuck"
        if is_beyond_its_nature or (oldest > thresholds.OPERATION_STUCK_SECONDS and (is_hung or not runs))
        else ""
    )


def _slowed_by(seen: Observation, trend: Operation, crowd: Crowd | None, state: str) -> list[Subject]:
    """With no run caught waiting, what is known to have kept its runs, or any run, waiting."""
    if crowd or "slow" not in state:
        return []
    name = trend.now.name
    pools = (one.now for one in seen.connection_pools if name in one.now.waiters_by_operation)
    return [
        *(("connection_pool", one.name) for one in pools),
        *(("event_loop", one.now.name) for one in seen.event_loops),
    ]


def _excused(seen: Observation, name: str, pace: Sequence[str], waits_for: str) -> Finding:
    held = (one for pool in seen.connection_pools for one in pool.now.checkouts if one.operation == name)
    servers = (seen.servers.get(one.session.address) for one in held if one.session)
    return Finding(
        "operation-long",
        "info",
        "risk",
        "operation",
        name,
        f"Operation {code(name)} takes long, which is taken to be its nature",
        " ".join((*pace, "It streams, waits for news, or has not been quicker since the process started.")),
        [Step("If it should be quick, this is an incident: start from what its runs wait for.")],
        because=tuple(("database", db.target) for db in servers if db),
        waits_for=waits_for,
    )


def _database_suspect(seen: Observation, crowds: Crowds, failed: Failures) -> tuple[str, str, str]:
    """Beside a database's errors, what this program does to it: a line, that in words, and advice."""
    if not failed.is_database_error or any(db.down and db.down.reason != "full" for db in seen.databases.snapshots):
        return "", "", ""
    pools = [one for one in seen.connection_pools if one.now.serves == "database"]
    if (idle := sum(one.now.idle or 0 for one in pools)) >= _MANY_CONNECTIONS:
        return own_connections([one.now for one in pools], idle)
    held = [(pool.age(one.since), one) for pool in pools for one in pool.now.checkouts]
    age, oldest = max(held, key=lambda pair: pair[0], default=(0.0, None))
    advice = "End that transaction before any slow call, so that it holds its locks only briefly."
    if oldest and oldest.site and age > thresholds.OPERATION_P99_SECONDS:
        holder = crowds.of(filter(None, [crowds.by_key.get(oldest.holder)]))
        doing = f", and its holder {holder[0].doing(many=False)}{holder[0].where}" if holder else ""
        return oldest.site, f"A connection taken at {place(oldest.site)} has been held for {span(age)}{doing}.", advice
    # A pipe is how a pool's idle child waits for work.
    if unmoved := [one for one in crowds.unmoved() if one.kind != "file"]:
        return unmoved[0].site, f"One of these may hold a transaction open: {story(unmoved, 'unmoved thread')}", advice
    return "", "", ""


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
