"""Guard's loop for one target, on one connection of its own."""

import logging
import threading
from collections import Counter, deque
from dataclasses import replace
from math import inf
from time import monotonic

from poolwatch.databases.engine import QueryError, UnreachableError
from poolwatch.databases.poller import Poller
from poolwatch.databases.target import Target
from poolwatch.guard.cases import Case, Look, follow, verdict
from poolwatch.guard.policy import Policy
from poolwatch.model.guard import GuardSnapshot, Outcome, Reason

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0
_SETTLE_SECONDS = 0.3  # After a cancel, those that it freed get time to leave before anyone else is judged.
_RECONNECT_SECONDS = 3.0
_GRANT_CHECK_SECONDS = 60.0
_WORDS: dict[Outcome, str] = {
    "cancelled": "cancelled",
    "reported": "with --kill, would cancel",
    "spared": "will not cancel",
    "rate_limited": "has reached its rate limit, and has not yet cancelled",
    "failed": "could not cancel",
}


class Watchdog:
    """`snapshot` is for any thread, and the rest for one."""

    def __init__(self, target: Target, policy: Policy) -> None:
        self._target = target
        self._policy = policy
        self._poller = Poller(replace(target, task_tables=()), log_outages=False)
        self._grant_checked_at = -inf
        self._cases: dict[int, Case] = {}
        self._attempts: deque[float] = deque(maxlen=policy.cancels_per_minute)
        self._actions: Counter[tuple[Reason, Outcome]] = Counter()
        self._trouble: str | None = None  # Empty while it watches, and None before its first look.
        self._can_cancel: bool | None = None
        self._grant = ""

    def snapshot(self) -> GuardSnapshot:
        return GuardSnapshot(self._target.name, self._trouble == "", self._can_cancel, dict(self._actions))

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(self.patrol()):
            pass
        self.close()

    def patrol(self) -> float:
        """Look once, and cancel at most one statement. Returns how long to wait. It never raises."""
        try:
            if self._policy.kill and monotonic() - self._grant_checked_at > _GRANT_CHECK_SECONDS:
                self._check_grant()
            with self._poller.pinned:
                return self._patrol()
        except UnreachableError as error:
            self._note(f"the server is down ({error.reason})", str(error))
        except Exception as error:
            log.debug("%s: unexpected failure", self._target.name, exc_info=True)
            self._note(f"poolwatch failed with {type(error).__name__}", "--log.level=debug gives the traceback")
        self._cases = {}  # A restarted server gives the same ids to other sessions.
        return _RECONNECT_SECONDS

    def close(self) -> None:
        self._poller.close()

    def _check_grant(self) -> None:
        if self._can_cancel is False:
            self._poller.close()  # MySQL applies a new global grant only to a new session.
        try:
            right = self._poller.right_to_cancel()
        except QueryError as error:
            log.warning("%s: guard cannot tell whether this account may cancel: %r", self._target.name, str(error))
            self._grant_checked_at = monotonic()
            return
        self._grant_checked_at = monotonic()
        if not right.available and self._can_cancel is not False:
            log.error("%s: this account may not cancel others' statements. Fix: %r", self._target.name, right.fix)
        self._can_cancel, self._grant = right.available, "" if right.available else right.fix

    def _patrol(self) -> float:
        look = self._look()
        for session in list(self._cases):
            due = self._due(session, look)
            if due == "cancel":
                look = self._look()  # Only a statement that is the same, and guilty still, is due again.
                if self._due(session, look) == "cancel":
                    self._cancel(session)
                    return _SETTLE_SECONDS
        return _INTERVAL_SECONDS

    def _look(self) -> Look:
        began = monotonic()
        look = Look(self._poller.collect(detail=True), began, monotonic())
        if down := look.db.down:
            raise UnreachableError(down.reason, down.detail)
        self._cases = follow(self._cases, look, self._policy)
        blind = look.db.session_counts is None
        self._note("it cannot see other accounts' sessions" if blind else "", "`poolwatch check` gives the fix")
        return look

    def _due(self, session: int, look: Look) -> str | None:
        """It records at once any outcome that needs no action."""
        due = verdict(self._cases[session], look, self._policy, self._attempts) if session in self._cases else None
        if due and due != "cancel" and due not in self._cases[session].told:
            self._record(session, due, self._cases[session].offence.advice)
        return due

    def _cancel(self, session: int) -> None:
        self._attempts.append(monotonic())
        self._cases[session] = replace(self._cases[session], tried_at=monotonic())
        try:
            self._poller.cancel(session)
        except QueryError as error:
            self._record(session, "failed", f"{error}. Fix: {self._grant}" if self._grant else str(error))
        except UnreachableError as error:
            self._record(session, "failed", f"the connection was lost, perhaps after the cancel arrived: {error}")
            raise
        else:
            self._record(session, "cancelled", self._cases[session].offence.advice)

    def _record(self, session_id: int, outcome: Outcome, why: str) -> None:
        case = self._cases[session_id]
        self._cases[session_id] = replace(case, told=case.told | {outcome})
        offence, session = case.offence, case.offence.session
        if offence.reason == "blocking_ddl":
            charge = f"has held up {offence.held_up} sessions for {case.seen_at - case.since:.0f} s"
        else:
            charge = f"has run for {session.seconds:.0f} s"
        # Whatever comes from the server goes through repr, so that it cannot forge a line or drive a terminal.
        log.log(
            logging.ERROR if outcome == "failed" else logging.WARNING,
            f"%s: guard {_WORDS[outcome]} session %d of %r, whose statement {charge}: %r; %r",
            *(self._target.name, session.id, session.user, session.statement, why),
        )
        self._actions[offence.reason, outcome] += 1

    def _note(self, trouble: str, detail: str) -> None:
        if trouble and trouble != self._trouble:
            log.warning("%s: guard is not watching, as %s: %r", self._target.name, trouble, detail)
        elif not trouble and self._trouble != "":
            log.info("%s: guard is watching", self._target.name)
        self._trouble = trouble
