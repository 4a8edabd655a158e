"""Why a connection pool runs short: a lock, a slow database, a leak, or too few connections."""

from collections import Counter
from collections.abc import Sequence

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowds
from poolwatch.diagnosis.findings import facts
from poolwatch.diagnosis.holders import Holder, Holders
from poolwatch.diagnosis.holds import Cause, commonest_site, from_holders, operations_of, taken, taken_at
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.pace import SLOWER_FACTOR, usual_hold_seconds
from poolwatch.diagnosis.trends import Trend, mean, quantile
from poolwatch.diagnosis.words import code, count, listed, span
from poolwatch.model.application import LONG_HOLD_SECONDS, ConnectionPoolSnapshot
from poolwatch.model.database import Session

Pool = Trend[ConnectionPoolSnapshot]

_ENOUGH_CHECKOUTS = 100  # A large pool lists only some of its long holds.
_DO_NOT_GROW = "A larger pool would only send the database more work."


def pool_cause(seen: Observation, trend: Pool, holders: Holders, crowds: Crowds, *, hurts: bool) -> Cause:
    """`hurts` is whether callers are being kept waiting."""
    pool, use = trend.now, trend.now.utilization or 0
    if hurts and not pool.waiters and use <= thresholds.CONNECTION_USE_WARNING_RATIO and _was_full(trend):
        return Cause(
            "pool-was-short",
            "ran short a moment ago",
            "it has room again",
            ["If it happens again, the incident will show who holds the connections."],
            needs="To say why, it would need to see the pool while it is full.",
        )
    if hurts and use <= thresholds.CONNECTION_USE_CRITICAL_RATIO and not _was_full(trend):
        return Cause(
            "slow-connect",
            "has room, but is slow to give connections",
            "the pool is not full, so the time goes on opening or testing connections",
            ["Check that the server accepts connections, then its limit on them, DNS and the network."],
        )
    checkouts = pool.checkouts
    if not hurts and is_forgotten(trend):  # The rest of the pool is healthy, and must not outvote the old one.
        checkouts = tuple(one for one in checkouts if one.since == pool.oldest_checkout_at)
    # Against one member's share, since one jammed process among healthy ones is still the story.
    elif len(checkouts) < min(max(pool.in_use / pool.members / 2, 1), _ENOUGH_CHECKOUTS):
        return _brief_holds(trend, hurts=hurts)
    starts = {one.since for one in checkouts}
    known = [(one, one.session) for one in holders.by_pool[pool.name] if one.session and one.session.state != "unknown"]
    known = known if checkouts is pool.checkouts else [pair for pair in known if pair[0].checkout.since in starts]
    by_sessions = _seen_holds(trend, known, crowds) if known and 2 * len(known) >= len(checkouts) else None
    if by_sessions and by_sessions.kind != "connection-leak":  # The server knows best what a busy session does.
        return by_sessions
    return from_holders(seen, pool, checkouts, crowds) or by_sessions or _unseen_holds(trend, holders, crowds)


def is_forgotten(trend: Pool) -> bool:
    return trend.age(trend.now.oldest_checkout_at) > thresholds.CONNECTION_LEAK_SECONDS


def _was_full(trend: Pool) -> bool:
    return trend.window.increase(lambda one: one.saturated_seconds) > 0


def _seen_holds(trend: Pool, known: Sequence[tuple[Holder, Session]], crowds: Crowds) -> Cause:
    [(state, _)] = Counter(session.state.removesuffix("_in_transaction") for _, session in known).most_common(1)
    alike = [(holder, session) for holder, session in known if session.state.startswith(state)]
    db, these = alike[0][0].db, count(len(alike), "connection")
    target, are = code(db.target), "is" if len(alike) == 1 else "are"
    checkouts = [holder.checkout for holder, _ in alike]
    site, hogs, on_server = commonest_site(checkouts), operations_of(checkouts, crowds), (("database", db.target),)
    evidence = facts(
        taken_at(checkouts),
        f"The oldest has been out for {span(trend.age(trend.now.oldest_checkout_at))}.",
    )
    # Lock waiters that were counted but not listed look like running queries.
    unlisted = sum(db.locks.waiters.values()) - sum(len(one.sessions) for one in db.locks.waits)
    if state == "waiting" or (state == "active" and unlisted >= len(alike)):
        clause, steps = f"{these} {are} waiting for a lock on {target}", [f"Release the lock. {_DO_NOT_GROW}"]
        return Cause("pool-behind-lock", "is held up by a lock", clause, steps, evidence, site=site, because=on_server)
    if state == "active":
        [(statement, times)] = Counter(session.statement for _, session in alike).most_common(1)
        return Cause(
            "slow-database",
            f"is taken up by slow queries on {target}",
            f"{taken(checkouts, crowds)} {are} busy with queries on {target}",
            [f"Stop or throttle whatever sends these queries, then look at their plan. {_DO_NOT_GROW}"],
            facts(statement and f"The commonest, on {times:,}, is {code(statement)}.", *evidence),
            site=site,
            because=on_server,
            hogs=hogs,
        )
    in_transaction = sum(session.state == "idle_in_transaction" for _, session in alike)
    return Cause(
        "connection-leak",
        "has connections that are checked out but idle",
        f"{these} {are} idle on {target}, so the database is not the cause: "
        "that is a leak, or a hold across a slow call to something else",
        [
            "Make the code that took them return them on every path, and before any slow call.",
            "A restart frees them until they leak again.",
        ],
        facts(*evidence, in_transaction and f"A transaction is open on {in_transaction:,}.", _held_by(hogs)),
        site=site,
    )


def _brief_holds(trend: Pool, *, hurts: bool) -> Cause:
    pool = trend.now
    current = mean(trend.recent.durations(lambda one: one.hold)) or mean(pool.hold) or 0
    usual = usual_hold_seconds(pool, current)
    if usual and current >= SLOWER_FACTOR * usual:
        return Cause(
            "slower-holds",
            "has each connection held for longer than usual",
            f"a connection is held for {span(current)}, against the usual {span(usual)}",
            ["Look at the server's load and slow calls, then at other work done while a connection is held."],
            needs="To tell a slower server from other work it would need holds of a second or more.",
        )
    return Cause(
        "pool-too-small",
        "is too small for its traffic" if hurts else "has little room for more traffic",
        f"connections come back after {span(current)} on average, so none is stuck",
        [f"If the server has room, raise its size above {(pool.max_size or 0) + pool.waiters:,}; or shed callers."],
        facts(usual and f"The usual hold is {span(usual)}."),
    )


def _unseen_holds(trend: Pool, holders: Holders, crowds: Crowds) -> Cause:
    pool = trend.now
    oldest, hogs = trend.age(pool.oldest_checkout_at), operations_of(pool.checkouts, crowds)
    returned = pool.hold if trend.window.seconds < oldest else trend.window.durations(lambda one: one.hold)
    comes_back = oldest < LONG_HOLD_SECONDS or (quantile(returned, 1) or 0) >= oldest
    address = next((one.session.address for one in pool.checkouts if one.session), None)
    if address is None:
        needs = "their holders' stacks"
    elif holders.watches(address):
        needs = "their server sessions, from a later reading of the database by an account that sees them"
    else:
        needs = f"the server at {code(address)}: watch it with `--db`, as `pgbouncer://` if it is a PgBouncer"
    return Cause(
        "long-holds",
        "is taken up by slow work" if comes_back else "has connections that do not come back",
        f"it has {count(len(pool.checkouts), 'connection')} out for over a second, the oldest for {span(oldest)}"
        + (f". {_held_by(hogs)[:-1]}" if hogs else ""),
        [
            "Stop or throttle the work that holds the connections. What is already queued will still run.",
            "Then give slow work a pool of its own, and a timeout.",
        ],
        facts(taken_at(pool.checkouts)),
        f"To tell slow {'queries' if pool.serves == 'database' else 'calls'} from a leak it would need {needs}.",
        site=commonest_site(pool.checkouts),
        hogs=hogs,
    )


def _held_by(names: Sequence[str]) -> str:
    return f"Most are held by operation {listed(list(map(code, names)))}." if names else ""
