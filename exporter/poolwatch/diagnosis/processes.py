"""What stops all the work of a process at once: a blocked event loop, or a call that holds the GIL."""

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowds, story
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import Trend, count_within, quantile
from poolwatch.diagnosis.words import bounded, code, count, place, span
from poolwatch.model.application import EventLoopSnapshot

FROZEN_SECONDS = 5.0
_LATE_SECONDS = 0.1
_MIN_PROBES = 8


def blocked_loop(trend: Trend[EventLoopSnapshot], crowds: Crowds) -> Finding | None:
    loop, limit = trend.now, thresholds.EVENT_LOOP_LAG_SECONDS
    blocked, lags = trend.age(loop.blocked_since), trend.recent.durations(lambda one: one.lag)
    late = lags.count - count_within(lags, _LATE_SECONDS)
    is_often_late = lags.count >= _MIN_PROBES and 2 * late > lags.count
    # One long import at the start, now past, is no trouble.
    is_often_blocked = lags.count - count_within(lags, limit) > 1
    if not (blocked > limit or is_often_late or is_often_blocked):
        return None
    crowd = next(iter(crowds.blocking(loop.name)), None)
    move = "Use an async client for that call, or move it to a thread with `asyncio.to_thread`."
    if loop.name == "gevent":
        move = "Make that call yield to gevent, as psycogreen does for psycopg2, or run it in the hub's `threadpool`."
    if crowd and crowd.kind == "future":
        move = "If that work is to run on this same loop, it never will. Await it, and do not block for its result."
    if crowd and crowd.kind == "computation":
        move = "Move that work to a process pool, or do it in small pieces."
    is_starting = crowd is not None and crowd.kind == "import"
    if crowd and is_starting:
        move = crowd.why.advice
    because = [crowd.because] if crowd and crowd.because and crowd.because[0] == "database" else []
    if crowd and crowd.kind == "lock" and not crowd.site:  # A C library's own, which a thread keeps while it retries.
        because += (("executor", one.pool) for one in crowds.latest if one.wait.kind == "busy" and one.pool)
    worst = max(blocked, quantile(lags, 1) or 0)
    return Finding(
        "event-loop-blocked",
        # Its pools' waiters stand still with it, and it must not rank below them.
        "blind" if is_starting else severity(critical=worst > thresholds.CONNECTION_ACQUIRE_CRITICAL_SECONDS),
        "risk" if is_starting else "cause",  # A start is no incident, and no sign of health either.
        "event_loop",
        loop.name,
        f"Event loop {code(loop.name)} is {'blocked' if blocked > limit else 'blocked again and again'}",
        " ".join(
            facts(
                crowd and f"A call that does not yield {crowd.doing(many=False)}{crowd.where}.",
                blocked > limit and f"It has run nothing else for {span(blocked)}.",
                late > 1 and f"It was late for {late:,} of its last {count(lags.count, 'check')}.",
            )
        ),
        [Step(move if crowd else "Find the blocking call in the thread dump, and move it to a thread.")],
        facts(late and f"Its p99 lag is {bounded(lags, 0.99)}."),
        site=crowd.site if crowd else "",
        because=tuple(because),
        waits_for=crowd.key if crowd else "",
    )


def stuck_threads(crowds: Crowds) -> Finding | None:
    """Each thread waits for another, so none is left to free those that have work in hand."""
    threads = crowds.of(crowds.latest)
    held = [one for one in threads if one.site and one.kind in ("room", "lock")]
    is_parked = [(one.kind, one.size) for one in held] == [("lock", 1)]  # As a main thread may be, until a signal.
    is_endless = all(one.wait.is_endless for one in crowds.latest) and all(one.is_unmoved for one in threads)
    if not held or is_parked or not is_endless:
        return None
    return Finding(
        "threads-stuck",
        "critical",
        "cause",
        "process",
        "",
        "Every thread of the program waits for another",
        f"{story(held, 'thread')} No thread is left that could free them.",
        [Step(held[0].why.advice), Step("Save the thread dump, then restart the process.")],
        site=held[0].site,
    )


def frozen_processes(seen: Observation, crowds: Crowds) -> list[Finding]:
    stale = seen.process.age(seen.process.now.read_at) if seen.process else 0.0
    frozen = [one for one in crowds.latest if one.wait.kind in ("gil", "stopped")] if stale > FROZEN_SECONDS else []
    if not frozen:
        return []
    first = max(frozen, key=lambda one: bool(one.frames))
    where = f", at {place(first.site or first.frames[-1])}" if first.frames else ""
    who = "A process has" if len(frozen) == 1 else f"{len(frozen):,} processes have"
    is_stopped = first.wait.kind == "stopped"
    return [
        Finding(
            "process-frozen",
            "critical",
            "cause",
            "process",
            "",
            f"{who} been frozen for {span(stale)}",
            f"Process {first.pid} is stopped, by a signal or a debugger."
            if is_stopped
            else f"In process {first.pid} one call holds the GIL{where}, so none of its other threads can run.",
            [Step(f"Resume it with `kill -CONT {first.pid}`, or restart it.")]
            if is_stopped
            else [
                Step("Restart the process, if the call does not end."),
                Step(
                    "Then bound its input, as for a regular expression or a parser, or run it in a process of its own."
                ),
            ],
            facts(first.frames and f"Its innermost frame is {place(first.frames[-1])}."),
            ""
            if first.frames or is_stopped
            else f"The call is not computing, so its line needs `py-spy dump -p {first.pid}`.",
            site=first.site,
        )
    ]
