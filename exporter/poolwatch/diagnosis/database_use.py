"""Who fills a database server, and which of this program's lines have a hand in its trouble."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowds, story
from poolwatch.diagnosis.findings import Finding, Step, facts
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.words import code, count, listed, place
from poolwatch.model.application import ConnectionPoolSnapshot
from poolwatch.model.database import DatabaseSnapshot
from poolwatch.model.threads import ThreadStack

_RESERVED = 3  # PostgreSQL keeps this many for superusers by default, and refuses others before its limit.
_MIN_THREADS = 3  # Fewer in long queries are a report or a batch job.


def connections_finding(seen: Observation, db: DatabaseSnapshot, *, locked: bool) -> Finding | None:
    """`locked` is whether it has a lock pile-up, which fills a server too."""
    taken, limit = db.connections, db.connections_max
    if not (taken and limit and taken > thresholds.DB_CONNECTIONS_RATIO * limit):
        return None
    is_full = taken >= limit - min(_RESERVED, limit // 20)
    pools = [one.now for one in seen.connection_pools if one.now.address in db.addresses]
    site, ours, advice = own_connections(pools, taken)
    sessions = [one for one in db.sessions.values() if not one.system]
    by_user = Counter(
        {f"{code(user)} ({state.replace('_', ' ')})": n for (user, state), n in (db.session_counts or {}).items()}
    )
    return Finding(
        "database-full" if is_full else "database-nearly-full",
        "critical" if is_full else "warning",
        "cause" if is_full or locked else "risk",
        "database",
        db.target,
        f"Database {code(db.target)} is {'full' if is_full else 'near its connection limit'}",
        " ".join(facts(f"{taken:,} of {limit:,} are taken{f': {_most(by_user)}' if by_user else ''}.", ours)),
        [Step(advice or "Stop scaling up the client that holds most, and have it close or pool its idle connections.")],
        facts(
            _by("program", (one.program for one in sessions)),
            _by("client", (one.host for one in sessions)),
        ),
        site=site,
        because=(("database", db.target),) if locked else (),
    )


def _most(counts: Counter[str]) -> str:
    return listed([f"{times:,} of {name}" for name, times in counts.most_common(3)])


def _by(what: str, names: Iterable[str]) -> str:
    counts = Counter(map(code, filter(None, names)))
    return f"By {what}: {_most(counts)}." if counts else ""


def own_connections(pools: Sequence[ConnectionPoolSnapshot], taken: int) -> tuple[str, str, str]:
    """The line that opened most of this program's connections; that in words; advice, if they are most of `taken`."""
    sites: Counter[str] = Counter()
    for pool in pools:
        sites.update(pool.open_by_site)
    if not sites:
        return "", "", ""
    idle = sum(pool.idle or 0 for pool in pools)
    total = max(idle + sum(pool.in_use for pool in pools), sites.total())
    lines = listed([f"{place(site)} ({times:,})" for site, times in sites.most_common(3)])
    told = f"This program holds {count(total, 'connection')}, {idle:,} of them idle, opened at {lines}."
    if 2 * total < taken:
        return "", told, ""
    largest = max(pools, key=lambda pool: (pool.idle or 0) + pool.in_use)
    if largest.max_size is None:
        advice = (
            "No pool bounds them, so each thread keeps its own. Close each when its work ends (in Django, with "
            "`CONN_MAX_AGE = 0`), or use a pool. A restart frees them for now."
        )
    elif largest.members > 1:
        advice = f"Its {largest.members:,} copies of pool {code(largest.name)} add up. Share one, or make each smaller."
    else:
        advice = f"Make pool {code(largest.name)} smaller than the server's limit."
    return sites.most_common(1)[0][0], told, advice


def own_slow_queries(
    seen: Observation, crowds: Crowds, db: DatabaseSnapshot, found: list[Finding], *, locked: bool
) -> list[Finding]:
    """Adds this program's lines to a finding of slow queries; or makes one, if all its queries there are slow."""
    waiting = [one for one in crowds.latest if one.wait.peer in db.addresses and one.is_thread]
    slow = crowds.of(one for one in waiting if _is_in_a_slow_query(seen, db, one))
    if locked or not slow:
        return found
    told = story(slow, "waiting thread")
    if any(one.kind == "slow-queries" for one in found):
        return [
            replace(one, story=f"{one.story} {told}", site=slow[0].site) if one.kind == "slow-queries" else one
            for one in found
        ]
    if slow[0].of < max(_MIN_THREADS, sum(one.stands_for for one in waiting)):
        return found
    headline = f"All of this program's queries on {code(db.target)} are slow"
    steps = [Step(slow[0].why.advice)]
    return [
        *found,
        Finding("slow-queries", "warning", "cause", "database", db.target, headline, told, steps, site=slow[0].site),
    ]


def _is_in_a_slow_query(seen: Observation, db: DatabaseSnapshot, stack: ThreadStack) -> bool:
    """A wait for a lock is just as silent, so the server must have ruled that out."""
    if (silent := stack.wait.silent_seconds or 0) <= thresholds.EXECUTOR_QUEUE_WAIT_SECONDS:
        return False
    if (session := seen.session_of(db, stack)) and session.state in ("active", "waiting"):
        return session.state == "active"
    was_read_since = silent >= seen.samples[-1].at - seen.databases.at
    return was_read_since and not any(waiters for kind, waiters in db.locks.by_kind.items() if kind != "user")
