"""Follows each offending statement from one look to the next, and says what is due. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from poolwatch.guard.held_up import CLOCK_STEP_SECONDS
from poolwatch.guard.policy import Offence, Policy, offences
from poolwatch.model.database import DatabaseSnapshot, Session
from poolwatch.model.guard import Outcome

RETRY_SECONDS = 15.0  # A cancelled statement can take a while to undo its work, and a refusal is unlikely to change.
RATE_WINDOW_SECONDS = 60.0
_MAX_GAP_SECONDS = 30.0  # After so long with no sight of an offence, its time starts again.


@dataclass(frozen=True, slots=True)
class Look:
    db: DatabaseSnapshot
    began: float  # The server was read at some instant between these two.
    ended: float


@dataclass(frozen=True, slots=True)
class Case:
    offence: Offence
    since: float
    seen_at: float
    told: frozenset[Outcome] = frozenset()  # What needs no action is logged and counted once for a statement.
    tried_at: float | None = None


def follow(cases: Mapping[int, Case], look: Look, policy: Policy) -> dict[int, Case]:
    """The cases after this look, by session. An offence that stopped, or is a new statement's, starts afresh."""
    continuing = {
        session: case
        for session, case in cases.items()
        if look.began - case.seen_at <= _MAX_GAP_SECONDS and _still_runs(case, look.db.sessions.get(session), look)
    }
    followed = {}
    for offence in offences(look.db, policy):
        case = continuing.get(offence.session.id) or Case(offence, look.ended, look.ended)
        followed[offence.session.id] = replace(case, offence=offence, seen_at=look.ended)
    if _misses_waits(look.db):  # Then the look proves nothing either way.
        followed |= {session: case for session, case in continuing.items() if session not in followed}
    return followed


def _still_runs(case: Case, now: Session | None, look: Look) -> bool:
    """The same text, run again, gives itself away by being too young."""
    then = case.offence.session
    if (
        now is None
        or now.seconds is None
        or (now.user, now.kind, now.statement) != (then.user, then.kind, then.statement)
    ):
        return False
    return now.seconds >= (then.seconds or 0) + max(look.began - case.seen_at - CLOCK_STEP_SECONDS, 0)


def _misses_waits(db: DatabaseSnapshot) -> bool:
    described = sum(len(wait.sessions) for wait in db.locks.waits if wait.kind == "metadata")
    return "metadata" not in db.locks.by_kind or (described == 0 and db.locks.by_kind["metadata"] > 0)


def verdict(case: Case, look: Look, policy: Policy, attempts: Sequence[float]) -> Outcome | Literal["cancel"] | None:
    """What is due now, if anything. `attempts` are the times of this target's recent cancels."""
    now = look.ended
    if case.seen_at != now or now - case.since < case.offence.patience:
        return None
    if case.offence.spared:
        return "spared"
    if not policy.kill:
        return "reported"
    if case.tried_at is not None and now - case.tried_at < RETRY_SECONDS:
        return None
    if sum(now - at < RATE_WINDOW_SECONDS for at in attempts) >= policy.cancels_per_minute:
        return "rate_limited"
    return "cancel"
