"""Why a connection pool runs short: a lock, a slow database, a leak, or too few connections."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Role, Step, facts, severity
from poolwatch.diagnosis.holders import Holders, workers_waiting
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.pace import SLOWER_FACTOR, usual_hold_seconds
from poolwatch.diagnosis.trends import RECENT_SECONDS, WINDOW_SECONDS, Trend, mean, quantile
from poolwatch.diagnosis.words import code, count, listed, place, sentence, share, span, wait
from poolwatch.model.application import LONG_HOLD_SECONDS, Checkout, ConnectionPoolSnapshot

Pool = Trend[ConnectionPoolSnapshot]

_DO_NOT_GROW = "A larger pool would only send the database more work."


@dataclass(frozen=True, slots=True)
class _Cause:
    kind: str
    headline: str  # What follows the pool's name.
    clause: str
    steps: Sequence[str]
    evidence: Sequence[str] = ()
    needs: str = ""


def pool_finding(seen: Observation, trend: Pool, holders: Holders, locked_targets: set[str]) -> Finding | None:
    pool, window = trend.now, trend.window
    waited = max(trend.age(pool.oldest_waiter_at), quantile(trend.recent.durations(lambda one: one.acquire), 0.99) or 0)
    timeouts = window.increase(lambda one: one.timeouts)
    hurts = waited > thresholds.CONNECTION_ACQUIRE_WARNING_SECONDS or timeouts > 0
    use = _sustained_use(trend)
    forgotten = trend.age(pool.oldest_checkout_at) > thresholds.CONNECTION_LEAK_SECONDS
    if not (hurts or forgotten or use > thresholds.CONNECTION_USE_WARNING_RATIO):
        return None

    cause = _cause(seen, trend, holders, hurts=hurts, forgotten=forgotten)
    role: Role = "cause" if hurts else "risk"
    if cause.kind == "pool-behind-lock" and any(one.target in locked_targets for one in holders.by_pool[pool.name]):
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
            hurts and waited and f"Callers wait up to {span(waited)} for one.",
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


def _cause(seen: Observation, trend: Pool, holders: Holders, *, hurts: bool, forgotten: bool) -> _Cause:
    pool = trend.now
    full = (pool.utilization or 0) > thresholds.CONNECTION_USE_CRITICAL_RATIO
    if hurts and not full and not trend.window.increase(lambda one: one.saturated_seconds):
        return _Cause(
            "slow-connect",
            "has room, but is slow to give connections",
            "the pool is not full, so the time goes on opening or testing connections",
            ["Check that the server accepts connections, then its limit on them, DNS and the network."],
        )
    one_member = pool.in_use / pool.members  # One jammed process among healthy ones is still the story.
    if not pool.checkouts or (2 * len(pool.checkouts) < min(one_member, 200) and not (forgotten and not hurts)):
        return _brief_holds(trend)

    matched = [
        (one, one.session) for one in holders.by_pool[pool.name] if one.session and one.session.state != "unknown"
    ]
    if 2 * len(matched) < len(pool.checkouts):
        return _unseen_holds(seen, trend, holders)
    if not hurts and forgotten:  # The rest of the pool is healthy, and would outvote the old one.
        matched = [min(matched, key=lambda pair: pair[0].checkout.since)]
    [(state, _)] = Counter(session.state.removesuffix("_in_transaction") for _, session in matched).most_common(1)
    alike = [(one, session) for one, session in matched if session.state.startswith(state)]
    target, checkouts = code(alike[0][0].target), [one.checkout for one, _ in alike]
    these = f"{len(alike):,} of its connections"
    evidence = facts(_taken_at(checkouts), f"The oldest has been out for {span(trend.age(pool.oldest_checkout_at))}.")
    if state == "waiting":
        steps = [f"Release the lock on {target}. {_DO_NOT_GROW}"]
        return _Cause(
            "pool-behind-lock", "is held up by a lock", f"{these} wait for a lock on {target}", steps, evidence
        )
    if state == "active":
        [(statement, times)] = Counter(session.statement for _, session in alike).most_common(1)
        return _Cause(
            "slow-database",
            f"is taken up by slow queries on {target}",
            f"{these} are running queries on {target}",
            ["Stop or throttle whatever sends these queries, then look at their plan.", _DO_NOT_GROW],
            facts(statement and f"{times:,} of them run {code(statement)}.", *evidence, _suspects(seen, trend)),
        )
    in_transaction = sum(session.state == "idle_in_transaction" for _, session in alike)
    return _Cause(
        "connection-leak",
        "has connections that are checked out but idle",
        f"{these} are idle on {target}, so the database is not the cause: "
        "they were never returned, or are held across a slow call to something else",
        [
            "Make the code that took them return them on every path, and before any slow call.",
            "A restart frees them until they leak again.",
        ],
        facts(
            *evidence, in_transaction and f"{in_transaction:,} of them hold a transaction open.", _suspects(seen, trend)
        ),
    )


def _brief_holds(trend: Pool) -> _Cause:
    pool = trend.now
    current = mean(trend.recent.durations(lambda one: one.hold))
    usual = usual_hold_seconds(pool, current) if current else None
    if current and usual and current >= SLOWER_FACTOR * usual:
        return _Cause(
            "slower-holds",
            "is short because each connection is held for longer",
            f"a connection is held for {span(current)}, against the usual {span(usual)}",
            ["Look at the database's load and slow queries, then at other work done while a connection is held."],
            needs="Holds this brief are not matched with server sessions, so it cannot tell queries from other work.",
        )
    if not current or (not pool.waiters and (pool.utilization or 0) <= thresholds.CONNECTION_USE_WARNING_RATIO):
        return _Cause(
            "pool-was-short",
            "ran short a moment ago",
            "no connection has been held for long now",
            ["Keep this page open: if it happens again, it will show who holds the connections."],
            needs="It would need to see the pool while it is full.",
        )
    demand = trend.recent.rate(lambda one: one.busy_seconds) or 0
    return _Cause(
        "pool-too-small",
        "is too small for its traffic",
        f"connections come back promptly, after {span(current)} on average, so there are just too few of them",
        [f"Raise its size above {ceil(demand) + pool.waiters:,} if the server has room, or run fewer callers at once."],
        facts(usual and f"The usual hold is {span(usual)}."),
    )


def _unseen_holds(seen: Observation, trend: Pool, holders: Holders) -> _Cause:
    pool = trend.now
    oldest, suspects = trend.age(pool.oldest_checkout_at), _suspects(seen, trend)
    returned = pool.hold if trend.window.seconds < oldest else trend.window.durations(lambda one: one.hold)
    comes_back = oldest < LONG_HOLD_SECONDS or (quantile(returned, 1) or 0) >= oldest
    address = next((one.session.address for one in pool.checkouts if one.session), None)
    if address is None:
        needs = "their server sessions, which this pool's driver does not reveal"
    elif holders.watches(address):
        needs = "their server sessions, from a later reading of the database by an account that sees them"
    else:
        needs = f"the server at {code(address)}: watch it with `--db`"
    return _Cause(
        "long-holds",
        "is taken up by slow work" if comes_back else "has connections that do not come back",
        f"{len(pool.checkouts):,} of its connections have been out for a long time, the oldest for {span(oldest)}"
        + (f". {suspects[:-1]}" if suspects else ""),
        [
            "Stop or throttle the work that holds them. What is already queued will still run.",
            "Then give slow work a pool of its own, and a timeout.",
        ],
        facts(_taken_at(pool.checkouts)),
        f"To tell slow queries from a leak it would need {needs}.",
    )


def _taken_at(checkouts: Sequence[Checkout]) -> str:
    sites = Counter(one.site for one in checkouts if one.site).most_common()
    return f"Checked out at {listed([f'{place(site)} ({times:,})' for site, times in sites])}." if sites else ""


def _suspects(seen: Observation, trend: Pool) -> str:
    """Whatever holds a connection began before it took it."""
    held = trend.age(trend.now.oldest_checkout_at)
    names = [code(one.now.name) for one in seen.longest_operations if one.age(one.now.oldest_at) >= held]
    return f"Running for long enough to be the holder: operation {listed(names)}." if names else ""
