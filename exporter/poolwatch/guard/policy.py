"""Which statements break the user's limits at one instant, and which of them must be left alone. Pure."""

from dataclasses import dataclass

from poolwatch.diagnosis.lock_tree import pile_ups
from poolwatch.diagnosis.remedies import Remedy, cancelling, remedies
from poolwatch.guard.held_up import held_up_by
from poolwatch.model.database import Cost, DatabaseSnapshot, Dialect, Session
from poolwatch.model.guard import Reason

# A SELECT's age includes its waits for locks, so one that has only just got its lock is given time to finish.
_SELECT_GRACE_SECONDS = 1.0
_FLAGS = {Cost.EMPTY_TRANSACTION: "--abort-empty-transactions", Cost.UNVERIFIED: "--assume-no-stored-programs"}


@dataclass(frozen=True, slots=True)
class Policy:
    ddl_waiters: int = 5
    ddl_seconds: float = 10.0
    select_seconds: float | None = None
    exempt_users: frozenset[str] = frozenset()
    abort_empty_transactions: bool = False
    assume_no_stored_programs: bool = False
    cancels_per_minute: int = 10
    kill: bool = False

    def accepts(self, cost: Cost) -> bool:
        allowed = {
            Cost.EMPTY_TRANSACTION: self.abort_empty_transactions,
            Cost.UNVERIFIED: self.assume_no_stored_programs,
        }
        return cost is Cost.NONE or allowed.get(cost, False)


@dataclass(frozen=True, slots=True)
class Offence:
    session: Session
    reason: Reason
    patience: float  # For how many seconds it must go on.
    held_up: int
    remedy: Remedy  # The cancel.
    first_remedy: Remedy  # Of its pile-up, which may be another.
    spared: bool

    @property
    def advice(self) -> str:
        """For the log: what the cancel costs, and what else a person could do."""
        parts = [self.remedy.text]
        if self.spared and self.remedy.cost in _FLAGS:
            parts.append(f"{_FLAGS[self.remedy.cost]} allows that.")
        if self.first_remedy != self.remedy:
            parts += ["The first remedy is another:", self.first_remedy.statement, self.first_remedy.text]
        return " ".join(filter(None, parts))


def offences(db: DatabaseSnapshot, policy: Policy) -> list[Offence]:
    """DDL first; then the cheapest to cancel; then the oldest, since the others may be queued behind it."""
    charged: list[tuple[Session, Reason, float, int]] = []
    for session in db.sessions.values():
        if session.system or session.user in policy.exempt_users or session.seconds is None:
            continue
        if session.kind == "ddl" and (count := len(held_up_by(session, db))) >= policy.ddl_waiters:
            charged.append((session, "blocking_ddl", policy.ddl_seconds, count))
        elif _is_long_select(session, policy):
            charged.append((session, "long_select", _SELECT_GRACE_SECONDS, 0))
    if not (charged and db.dialect):
        return []
    plans = [remedies(one) for one in pile_ups(db)]
    found = []
    for session, reason, patience, count in charged:
        remedy, first = _planned(db, session, db.dialect, plans)
        found.append(Offence(session, reason, patience, count, remedy, first, not policy.accepts(remedy.cost)))
    return sorted(
        found,
        key=lambda one: (one.reason != "blocking_ddl", one.remedy.cost, -(one.session.seconds or 0), one.session.id),
    )


def _planned(
    db: DatabaseSnapshot, session: Session, dialect: Dialect, plans: list[list[Remedy]]
) -> tuple[Remedy, Remedy]:
    for plan in plans:
        for remedy in plan:
            if (remedy.action, remedy.session_id) == ("cancel", session.id):
                return remedy, next(one for one in plan if one is remedy or _frees_the_same(db, one, session))
    remedy = cancelling(db, session, dialect)  # It is in no pile-up, as a long SELECT need not be.
    return remedy, remedy


def _frees_the_same(db: DatabaseSnapshot, remedy: Remedy, session: Session) -> bool:
    """One root may hold two tables, each with a waiting DDL and a queue of its own."""
    other = db.sessions.get(remedy.session_id or -1)
    if remedy.action != "cancel" or other is None or other.state != "waiting":
        return True
    return not held_up_by(other, db).isdisjoint({session.id, *held_up_by(session, db)})


def _is_long_select(session: Session, policy: Policy) -> bool:
    """One that waits for a lock is a victim, not a cause."""
    if policy.select_seconds is None or session.kind != "select" or session.state != "active":
        return False
    return (session.seconds or 0) >= policy.select_seconds
