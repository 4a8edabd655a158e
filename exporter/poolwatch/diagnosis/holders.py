"""Pooled connections, each matched with its session on a watched server."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowd, Crowds
from poolwatch.diagnosis.findings import Step
from poolwatch.diagnosis.observation import DatabaseReading, Observation
from poolwatch.diagnosis.words import code, listed, place, share, wait
from poolwatch.model.application import Checkout, ConnectionPoolSnapshot
from poolwatch.model.database import DatabaseSnapshot, Session

# A lock must be named by the time that its waiters count as stalled, and MySQL rounds ages down to whole seconds.
OWN_WAIT_SECONDS = thresholds.EXECUTOR_QUEUE_WAIT_SECONDS - 1


@dataclass(frozen=True, slots=True)
class Holder:
    pool: ConnectionPoolSnapshot
    checkout: Checkout
    db: DatabaseSnapshot
    session: Session | None  # None if the server's snapshot does not describe it.
    in_pooler: bool = False


class Holders:
    """A session id means nothing without its server, so a connection matches only at that server's own address."""

    def __init__(self, reading: DatabaseReading) -> None:
        self.by_pool: dict[str, list[Holder]] = defaultdict(list)
        self.by_target: dict[str, dict[int, Holder]] = defaultdict(dict)
        self._servers: dict[str, list[DatabaseSnapshot]] = defaultdict(list)
        for db in reading.snapshots:
            for address in db.addresses:
                self._servers[address].append(db)
        for pool in reading.pools.application.connection_pools:
            self._match(pool, in_pooler=False)
        for pool in (pool for pooler in reading.snapshots for pool in pooler.pools):
            self._match(pool, in_pooler=True)

    def _match(self, pool: ConnectionPoolSnapshot, *, in_pooler: bool) -> None:
        for checkout in pool.checkouts:
            if (far_end := checkout.session) and self.watches(far_end.address):
                # One server may be watched under several names.
                for db in self._servers[far_end.address]:
                    holder = Holder(pool, checkout, db, db.sessions.get(far_end.id), in_pooler)
                    self.by_target[db.target][far_end.id] = holder
                self.by_pool[pool.name].append(holder)

    def watches(self, address: str) -> bool:
        return address in self._servers


def workers_waiting(seen: Observation, pool: str) -> str:
    """The link above a connection pool, such as "25 of 25 workers of `web` wait for pool `main`"; or nothing."""
    executors = sorted(seen.executors_waiting_for.get(pool, ()), key=lambda one: -one.workers_waiting_for[pool])
    groups = [
        f"{share(one.workers_waiting_for[pool], one.max_of_the_busy or one.max_workers, 'worker')} of {code(one.name)}"
        for one in executors
    ]
    total = sum(one.workers_waiting_for[pool] for one in executors)
    return f"{listed(groups)} {wait(total)} for pool {code(pool)}" if groups else ""


def work_of(seen: Observation, is_wanted: Callable[[Checkout], bool]) -> Crowd | None:
    """What most holders of these connections do now, other than talk to their server."""
    crowds = Crowds(seen)
    held = (one for pool in seen.connection_pools for one in pool.now.checkouts if is_wanted(one))
    stacks = (
        stack
        for one in held
        if (stack := crowds.by_key.get(one.holder))
        and (stack.since or 0) <= one.since  # Or else its thread has gone on to other work.
        and not (one.session and stack.wait.peer == one.session.address)
    )
    return next(iter(crowds.of(stacks)), None)


def cure(holder: Crowd | None) -> list[Step]:
    if not holder or not holder.site or holder.is_idle:
        return []
    return [Step(f"For a lasting cure, end the transaction before the call at {place(holder.site)}.")]
