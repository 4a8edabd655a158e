"""Made-up snapshots, for the cases that are quicker to state than to stage."""

from bisect import bisect_left

from poolwatch.databases.lock_graph import locks_from
from poolwatch.databases.mysql.forms import form_of
from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading, StackSample
from poolwatch.model.application import (
    Checkout,
    ConnectionPoolSnapshot,
    ExecutorSnapshot,
    ServerSession,
    application_of,
)
from poolwatch.model.database import DatabaseSnapshot, Dialect, LockWait, Session
from poolwatch.model.histogram import EDGES, Histogram

NOW = 10_000.0
ADDRESS = "192.0.2.1:3306"
DIALECT = Dialect("mysql", "KILL QUERY <id>", "KILL <id>", "XA RECOVER", "XA ROLLBACK <xid>")


def took(*groups):
    """A histogram of (how many, seconds each) pairs."""
    counts = [0] * (len(EDGES) + 1)
    for times, seconds in groups:
        counts[bisect_left(EDGES, seconds)] += times
    return Histogram(tuple(counts), sum(times * seconds for times, seconds in groups))


def application(*parts):
    return application_of(one for one in parts if not isinstance(one, DatabaseSnapshot))


def observed(*parts, before=(), seconds=10, stacks=(), under_run=False):
    """`parts` are the application's and the databases' snapshots now, and `before` the former's a while ago."""
    now = Reading(NOW, application(*parts))
    earlier = [Reading(NOW - seconds, application(*before))] if before else []
    databases = [one for one in parts if isinstance(one, DatabaseSnapshot)]
    samples = [StackSample(NOW - age, stacks) for age in (1, 0) if stacks]
    return Observation([*earlier, now], DatabaseReading(databases, now, NOW), samples, under_run)


def findings(*parts, **options):
    return diagnose(observed(*parts, **options))


def kinds(*parts, **options):
    return [finding.kind for finding in findings(*parts, **options)]


def full_pool(sessions, *, name="main", held=20, address=ADDRESS, site="/srv/app/billing.py:41", **fields):
    """Every connection is out, each as one of these sessions, and callers wait."""
    checkouts = tuple(Checkout(NOW - held, site, ServerSession(address, one)) for one in sessions)
    size = len(checkouts)
    state = {"in_use": size, "max_size": size, "utilization": 1.0, "waiters": 25, "oldest_waiter_at": NOW - 8}
    state["serves"] = "database"
    return ConnectionPoolSnapshot(name, 1, checkouts=checkouts, oldest_checkout_at=NOW - held, **state | fields)


def blocked_workers(name="web", pool="main"):
    state = {"busy": 25, "max_workers": 25, "queued": 300, "oldest_queued_at": NOW - 70, "stalled_since": NOW - 70}
    return ExecutorSnapshot(name, 1, workers_waiting_for={pool: 25}, **state)


def server(sessions=(), waits=(), *, target="db", address=ADDRESS, **fields):
    fields = {"locks": locks_from(waits, ["metadata", "row"]), **fields}
    sessions = {one.id: one for one in sessions}
    return DatabaseSnapshot(target, dialect=DIALECT, addresses=frozenset([address]), sessions=sessions, **fields)


def pile_up(readers, *, table="orders", user="app", alter="ALTER TABLE orders ADD x INT", seconds=90, **fields):
    """Session 812 idles in a transaction, 815's ALTER waits for it, and the readers wait for the ALTER."""
    sessions = [
        Session(812, user, "idle_in_transaction", 94),
        Session(815, user, "waiting", seconds, alter, "ddl", form=form_of(alter), top_level=True),
        *(Session(one, user, "waiting", seconds, "SELECT ?", "select") for one in readers),
    ]
    waits = [
        LockWait("metadata", "shop", table, (815,), seconds, (812,)),
        LockWait("metadata", "shop", table, tuple(readers), seconds, (815,)),
    ]
    return server(sessions, waits, **fields)
