"""Which statements break the user's limits at one instant, and which of them must be left alone. Pure."""

import re
from dataclasses import dataclass

from poolwatch.guard.held_up import held_up_by
from poolwatch.model.database import DatabaseSnapshot, Session
from poolwatch.model.guard import Reason

# A SELECT's age includes its waits for locks, so one that has only just got its lock is given time to finish.
_SELECT_GRACE_SECONDS = 1.0
_LOCKS_OR_WRITES = re.compile(r"\b(?:FOR (?:NO KEY |KEY )?(?:UPDATE|SHARE)|LOCK IN SHARE MODE|INTO)\b", re.IGNORECASE)
_REBUILDS_IN_PLACE = re.compile(r"(?:SET STATEMENT .*? FOR )?(?:REPAIR|OPTIMIZE)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Policy:
    ddl_waiters: int = 5
    ddl_seconds: float = 10.0
    select_seconds: float | None = None
    exempt_users: frozenset[str] = frozenset()
    abort_empty_transactions: bool = False
    cancels_per_minute: int = 10
    kill: bool = False


@dataclass(frozen=True, slots=True)
class Offence:
    session: Session
    reason: Reason
    patience: float  # For how many seconds it must go on.
    held_up: int = 0
    spared_because: str = ""


def offences(db: DatabaseSnapshot, policy: Policy) -> list[Offence]:
    """DDL first, and the oldest first, since the others may be queued behind it."""
    found = []
    for session in db.sessions.values():
        if session.system or session.user in policy.exempt_users or session.seconds is None:
            continue
        if session.kind == "ddl" and (count := len(held_up_by(session, db))) >= policy.ddl_waiters:
            found.append(Offence(session, "blocking_ddl", policy.ddl_seconds, count, _why_spared(session, policy)))
        elif _is_long_select(session, policy):
            found.append(Offence(session, "long_select", _SELECT_GRACE_SECONDS, 0, _why_spared(session, policy)))
    return sorted(found, key=lambda one: (one.reason != "blocking_ddl", -(one.session.seconds or 0), one.session.id))


def _is_long_select(session: Session, policy: Policy) -> bool:
    """One that waits for a lock is a victim, not a cause."""
    if policy.select_seconds is None or session.kind != "select" or session.state != "active":
        return False
    return (session.seconds or 0) >= policy.select_seconds


def _why_spared(session: Session, policy: Policy) -> str:
    if session.cancel_aborts == "transaction":
        return "cancelling it would roll back a transaction that may have written something"
    if session.kind == "select" and _LOCKS_OR_WRITES.search(session.statement):
        return "it locks rows or stores its result, so it is part of a write"
    if session.state == "active" and _REBUILDS_IN_PLACE.match(session.statement):
        return "cancelling REPAIR or OPTIMIZE can corrupt a MyISAM table"
    if session.cancel_aborts == "empty_transaction" and not policy.abort_empty_transactions:
        return "it may be in a transaction block, which cancelling would abort; --abort-empty-transactions allows that"
    return ""
