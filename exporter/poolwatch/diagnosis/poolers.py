"""Clients that queue in a pooler, and what its connections are doing on the server behind it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from statistics import median

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Step, Subject, facts, severity
from poolwatch.diagnosis.holders import Holders
from poolwatch.diagnosis.holds import Cause
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.words import code, count, listed, sentence, share, span, wait
from poolwatch.model.application import ConnectionPoolSnapshot
from poolwatch.model.database import DatabaseSnapshot, Session

_MAX_POOLS = 5  # Of one pooler.
_LONG_SECONDS = 1.0  # In one statement, or idle. Sessions that move on sooner are only busy.
_DO_NOT_GROW = "A larger pool would only send the server more of the same."
# An application's pool in one of these has connections that wait for their server, and not for the application.
_WAITING_FOR_THE_SERVER = ("long-holds", "slow-database", "slower-holds")


def pooler_findings(seen: Observation, pooler: DatabaseSnapshot, holders: Holders) -> Iterator[Finding]:
    for pool in nlargest(_MAX_POOLS, pooler.pools, key=lambda one: one.waiters):
        oldest = pooler.read_at - pool.oldest_waiter_at if pool.oldest_waiter_at is not None else 0
        if oldest <= thresholds.CONNECTION_ACQUIRE_WARNING_SECONDS:
            continue
        cause = _cause(seen, pooler, pool, holders)
        harm = f"{count(pool.waiters, 'client')} {wait(pool.waiters)} in the pooler for pool {code(pool.name)}"
        yield Finding(
            cause.kind,
            severity(critical=oldest > thresholds.CONNECTION_ACQUIRE_CRITICAL_SECONDS),
            "cause",
            "database",
            pooler.target,
            f"Pool {code(pool.name)} {cause.headline}",
            sentence(harm, cause.clause),
            list(map(Step, cause.steps)),
            facts(
                f"{share(pool.in_use, pool.max_size, 'server connection')} in use.",
                f"The oldest client has waited {span(oldest)}.",
                *cause.evidence,
            ),
            cause.needs,
            because=cause.because,
            harm=harm,
        )


def _cause(seen: Observation, pooler: DatabaseSnapshot, pool: ConnectionPoolSnapshot, holders: Holders) -> Cause:
    if pool.name in pooler.paused_pools:
        steps = ["If no maintenance is under way, run `RESUME` for that database on the pooler's console."]
        return Cause("pooler-paused", "is paused", "its database was paused on the pooler's console", steps)
    if not pool.in_use or (pool.utilization or 0) <= thresholds.CONNECTION_USE_WARNING_RATIO:
        return Cause(
            "pooler-cannot-connect",
            "has room, but gets no connection to its server",
            "the pool is not full, so the server is down, full or refusing the login, or a shared limit is reached",
            [
                "Read the pooler's log, which has the server's error.",
                "Then check `max_db_connections` and `max_user_connections`, and that nobody ran `PAUSE`.",
            ],
        )
    known = [(one.db, one.session) for one in holders.by_pool[pool.name] if one.session]
    known = [(db, session) for db, session in known if session.state != "unknown"]
    if 2 * len(known) >= pool.in_use:
        return _from_sessions(known[0][0], [session for _, session in known])
    unwatched = sorted({one.session.address for one in pool.checkouts if one.session} - {"", *seen.servers})
    needs = (
        f"the server at {code(unwatched[0])}: watch it with `--db`"
        if unwatched
        else "their sessions on the server, from a reading by an account that sees them"
    )
    steps = ["Run `poolwatch blockers` on the server. Enlarge the pool only if nothing there waits or idles."]
    clause = "every server connection is taken"
    return Cause("pooler-full", "is full", clause, steps, needs=f"To say why, it would need {needs}.")


def _from_sessions(db: DatabaseSnapshot, sessions: Sequence[Session]) -> Cause:
    [(state, _)] = Counter(one.state for one in sessions).most_common(1)
    alike = [one for one in sessions if one.state == state]
    these = f"{len(alike):,} of its server connections {'is' if len(alike) == 1 else 'are'}"
    server, on_server = code(db.target), (("database", db.target),)
    [(statement, _)] = Counter(one.statement for one in alike).most_common(1)
    programs = [code(name) for name, _ in Counter(one.program for one in alike if one.program).most_common()]
    evidence = facts(
        statement and f"Most {'last ran' if state.startswith('idle') else 'run'} {code(statement)}.",
        programs and f"Their clients are {listed(programs)}.",
    )
    if state == "waiting":
        clause, steps = f"{these} waiting for a lock on {server}", [f"Release the lock. {_DO_NOT_GROW}"]
        return Cause("pooler-behind-lock", "is held up by a lock", clause, steps, evidence, because=on_server)
    if (seconds := median(one.seconds or 0 for one in alike)) < _LONG_SECONDS:
        steps = ["If the server has room, raise `pool_size`; or shed clients."]
        return Cause("pooler-too-small", "is too small for its traffic", f"none is stuck on {server}", steps, evidence)
    if state == "active":
        clause = f"{these} in queries on {server}, typically for {span(seconds)}"
        steps = [f"Stop or throttle whatever sends these queries, then look at their plan. {_DO_NOT_GROW}"]
        return Cause("pooler-slow-queries", "is taken up by slow queries", clause, steps, evidence, because=on_server)
    if state == "idle":
        clause = f"{these} idle on {server}, kept by clients for their whole session"
        steps = ["Have clients close what they do not use, or set `pool_mode = transaction` if they can work with it."]
        return Cause("pooler-idle-clients", "is taken up by idle clients", clause, steps, evidence)
    return Cause(
        "pooler-idle-transactions",
        "is taken up by idle transactions",
        f"{these} idle in a transaction on {server}, typically for {span(seconds)}",
        [
            "Stop or restart the clients that keep them open, which rolls those transactions back.",
            "Then have them commit before any slow call, and set the pooler's `idle_transaction_timeout`.",
        ],
        [*evidence, f"Their sessions are {listed([str(one.id) for one in alike])}."],
    )


def through_poolers(seen: Observation, holders: Holders, finding: Finding) -> Finding:
    """What waits for a pooler follows from its queue, or else from the locks that most of its connections wait for."""
    because = finding.because
    if finding.link == "connection_pool" and finding.kind in _WAITING_FOR_THE_SERVER and not because:
        far_ends = {one.db.target for one in holders.by_pool[finding.subject] if one.db.role == "pooler"}
        because = tuple(("database", name) for name in sorted(far_ends))
    behind: list[Subject] = []
    for pooler in (one for one in seen.databases.snapshots if one.pools and ("database", one.target) in because):
        held = [one for pool in pooler.pools for one in holders.by_pool[pool.name]]
        waiting = Counter(one.db.target for one in held if one.session and one.session.state == "waiting")
        behind += (("database", name) for name, times in waiting.items() if 2 * times >= len(held))
    return replace(finding, because=(*because, *behind))
