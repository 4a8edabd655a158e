"""Whether a connection pool is in trouble."""

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Role, Step, facts, severity
from poolwatch.diagnosis.holders import Holders, workers_waiting
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.pool_causes import Pool, is_forgotten, pool_cause
from poolwatch.diagnosis.trends import RECENT_SECONDS, WINDOW_SECONDS, quantile
from poolwatch.diagnosis.words import code, count, sentence, share, span, wait


def pool_finding(seen: Observation, trend: Pool, holders: Holders, locked_targets: set[str]) -> Finding | None:
    pool, window = trend.now, trend.window
    oldest, p99 = trend.age(pool.oldest_waiter_at), quantile(trend.recent.durations(lambda one: one.acquire), 0.99)
    waited = max(oldest, p99 or 0)
    timeouts = window.increase(lambda one: one.timeouts)
    hurts = waited > thresholds.CONNECTION_ACQUIRE_WARNING_SECONDS or timeouts > 0
    use = _sustained_use(trend)
    if not (hurts or is_forgotten(trend) or use > thresholds.CONNECTION_USE_WARNING_RATIO):
        return None

    cause = pool_cause(seen, trend, holders, hurts=hurts)
    role: Role = "cause" if hurts else "risk"
    if cause.kind == "pool-behind-lock" and any(one.db.target in locked_targets for one in holders.by_pool[pool.name]):
        role = "effect"
    callers = pool.waiters and f"{count(pool.waiters, 'caller')} {wait(pool.waiters)} for pool {code(pool.name)}"
    saturated = use > thresholds.CONNECTION_USE_CRITICAL_RATIO and window.seconds >= WINDOW_SECONDS
    return Finding(
        cause.kind,
        severity(critical=waited > thresholds.CONNECTION_ACQUIRE_CRITICAL_SECONDS or saturated),
        role,
        "connection_pool",
        pool.name,
        f"Pool {code(pool.name)} {cause.headline}",
        sentence(workers_waiting(seen, pool.name) or callers or "", cause.clause),
        [Step(text) for text in cause.steps],
        facts(
            f"{share(pool.in_use, pool.max_size, 'connection')} in use, and {pool.waiters:,} waiting.",
            f"The oldest has waited {span(oldest)}." if oldest else p99 and f"The p99 wait is about {span(p99)}.",
            timeouts and f"{count(timeouts, 'caller')} gave up in the last {span(window.seconds)}.",
            *cause.evidence,
        ),
        cause.needs,
    )


def _sustained_use(trend: Pool) -> float:
    """One look at a busy moment is not saturation: it takes long holds, or a mean over some time."""
    pool, window = trend.now, trend.window
    if not pool.max_size:
        return 0.0
    average = window.rate(lambda one: one.busy_seconds) if window.seconds >= RECENT_SECONDS else None
    return min(pool.utilization or 0, max(average or 0, pool.long_held) / pool.max_size)
