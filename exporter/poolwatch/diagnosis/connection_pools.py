"""Whether a connection pool is in trouble."""

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowds
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.holders import Holders, workers_waiting
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.pool_causes import Pool, is_forgotten, pool_cause
from poolwatch.diagnosis.trends import RECENT_SECONDS, quantile
from poolwatch.diagnosis.words import bounded, code, count, sentence, share, span, wait

_MANY_TIMEOUTS = 10  # A pool that refuses at once keeps nobody waiting.


def pool_finding(seen: Observation, trend: Pool, holders: Holders, crowds: Crowds) -> Finding | None:
    pool, window = trend.now, trend.window
    waits = trend.recent.durations(lambda one: one.acquire)
    oldest, p99 = trend.age(pool.oldest_waiter_at), quantile(waits, 0.99)
    waited = max(oldest, p99 or 0)
    timeouts = window.increase(lambda one: one.timeouts)
    hurts = waited > thresholds.CONNECTION_ACQUIRE_WARNING_SECONDS or timeouts > 0
    use = _sustained_use(trend)
    if not (hurts or is_forgotten(trend) or use > thresholds.CONNECTION_USE_WARNING_RATIO):
        return None

    cause = pool_cause(seen, trend, holders, crowds, hurts=hurts)
    listening = [
        one for one in map(crowds.by_key.get, (one.holder for one in pool.checkouts)) if one and one.wait.kind == "idle"
    ]
    if not hurts and listening and len(listening) == len(pool.checkouts):
        return None  # Consumers keep their connections by design.
    loops = {one.loop for one in crowds.latest if one.wait.kind == "pool" and one.wait.name == pool.name and one.loop}
    callers = pool.waiters and f"{count(pool.waiters, 'caller')} {wait(pool.waiters)} for pool {code(pool.name)}"
    size = pool.max_of_the_busy or pool.max_size
    turns_away = trend.recent.increase(lambda one: one.timeouts) >= _MANY_TIMEOUTS
    return Finding(
        cause.kind,
        severity(critical=waited > thresholds.CONNECTION_ACQUIRE_CRITICAL_SECONDS or turns_away),
        "cause" if hurts or cause.kind == "pool-behind-lock" else "risk",
        "connection_pool",
        pool.name,
        f"Pool {code(pool.name)} {cause.headline}",
        sentence(workers_waiting(seen, pool.name) or callers or "", cause.clause),
        [Step(text) for text in cause.steps],
        facts(
            f"{share(pool.in_use, size, 'connection')} in use, and {pool.waiters:,} waiting.",
            f"The oldest has waited {span(oldest)}." if oldest else p99 and f"The p99 wait is {bounded(waits, 0.99)}.",
            timeouts and f"{count(timeouts, 'caller')} gave up in the last {span(window.seconds)}.",
            *cause.evidence,
        ),
        cause.needs,
        site=cause.site,
        because=(*cause.because, *(("event_loop", name) for name in loops)),
        waits_for=cause.waits_for,
        hogs=cause.hogs,
    )


def _sustained_use(trend: Pool) -> float:
    """One look at a busy moment is not saturation: it takes long holds, or a mean over some time."""
    pool, window = trend.now, trend.window
    if not pool.max_size:
        return 0.0
    average = window.rate(lambda one: one.busy_seconds) if window.seconds >= RECENT_SECONDS else None
    return min(pool.utilization or 0, max(average or 0, pool.long_held) / pool.max_size)
