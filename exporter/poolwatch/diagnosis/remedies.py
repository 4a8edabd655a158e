"""The one place that decides what would release a pile-up, and what that costs. Pure; it runs nothing.

The alert, the page, `blockers` and guard all present these remedies. Their words hold no name, id or SQL from the
server, so that they can be labels.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from poolwatch.diagnosis.lock_tree import PileUp
from poolwatch.model.database import PREPARED, UNKNOWN_FORM, Cost, DatabaseSnapshot, Dialect, Form, Session

MAX_SHOWN = 4  # Of one pile-up's remedies, where room is short.

# Each completes "..., which".
COST_WORDS = {
    Cost.NONE: "loses nothing",
    Cost.UNVERIFIED: "may cut a stored program short",
    Cost.EMPTY_TRANSACTION: "aborts a transaction block",
    Cost.ROLLBACK: "rolls work back",
    Cost.BACKUP: "fails a backup",
    Cost.HALF_DONE: "may leave work half done",
    Cost.DAMAGE: "can destroy data",
}

HOT_ROW_ADVICE = (
    "Shed or throttle the traffic that writes this row. Ending its holder only lets the next one in.",
    "Then write the row last in its transaction, with no slow call before the commit; or spread it over several rows.",
)

DEADLOCK_ADVICE = (
    "Run fewer of these transactions at once, and have retries back off. Ending a session will not help.",
    "Then have every transaction take its rows in the same order.",
)

_Harm = tuple[Cost, str]
_BACKUP_FAILS: _Harm = Cost.BACKUP, "It is a backup, which fails, and must be run again."


@dataclass(frozen=True, slots=True)
class Remedy:
    action: Literal["cancel", "terminate", "roll_back", "wait"]
    effect: str  # What it does, and at what cost.
    cost: Cost = Cost.NONE
    session_id: int | None = None
    template: str = ""  # Its statement, with <id> in place of the session's. Advice to wait has none.
    cleanup: str = ""

    @property
    def statement(self) -> str:
        return self.template.replace("<id>", str(self.session_id))

    @property
    def loses_work(self) -> bool:
        return self.cost is not Cost.NONE

    @property
    def text(self) -> str:
        return _joined(self.effect, self.cleanup)


_BY_DESIGN = Remedy(
    "wait", "Leave it, unless it holds up a pool or requests. A named lock often has standbys, as in leader election."
)


def remedies(pile_up: PileUp, *, proven_harmful: bool = False) -> list[Remedy]:
    """Alternatives, the cheapest first. `proven_harmful` is for a caller that sees requests wait behind it."""
    db = pile_up.db
    if (dialect := db.dialect) is None or pile_up.is_part_of_a_storm:
        return []
    found = list(_for_blocking_ddl(pile_up, dialect))
    for root in pile_up.roots:
        found += _for_root(pile_up, db.sessions[root], dialect)
    # In a cycle, a waiting DDL is also a root.
    distinct = {(one.action, one.session_id): one for one in found}.values()
    # Waiting ends no outage, so it comes after every remedy but those that destroy data.
    ordered = sorted(distinct, key=lambda one: (one.cost is Cost.DAMAGE, one.action == "wait", one.cost))
    return [_BY_DESIGN, *ordered] if pile_up.kinds == {"user"} and not proven_harmful else ordered


def cancelling(db: DatabaseSnapshot, session: Session, dialect: Dialect, *, role: str = "") -> Remedy:
    """`role` says why this statement is the one, as in "that others queue behind"."""
    form = _form_now(db, session)
    harms = _harms(session, form)
    doing = "waiting" if session.state == "waiting" else "running"
    what = _joined(f"Cancels the {doing} {form.name}", role) + "."
    effect = _joined(what, *([words for _, words in harms] or [_why_harmless(session)]))
    cost = max((cost for cost, _ in harms), default=Cost.NONE)
    return Remedy("cancel", effect, cost, session.id, f"{dialect.cancel};", form.cleanup)


def _form_now(db: DatabaseSnapshot, session: Session) -> Form:
    queued = (wait.kind == "metadata" and session.id in wait.sessions for wait in db.locks.waits)
    if session.form.only_while_waiting and not any(queued):
        return replace(UNKNOWN_FORM, name=session.form.name)
    return session.form


def _harms(session: Session, form: Form) -> list[_Harm]:
    """Empty only for a harmless form, in a context that is seen to be safe."""
    if session.is_backup:
        return [_BACKUP_FAILS]
    harms = [(form.cost, form.harm)] if form.cost else []
    if session.top_level is False:
        harms.append((Cost.HALF_DONE, "A stored program runs it, and stops there, which may leave work half done."))
    elif session.top_level is None and not harms:
        unseen = "That loses nothing unless a stored program runs it, which may then leave work half done."
        harms.append((Cost.UNVERIFIED, f"{unseen} The server does not show which."))
    if session.cancel_aborts == "transaction":
        harms.append((Cost.ROLLBACK, "Its whole transaction is rolled back, with any earlier writes."))
    elif session.cancel_aborts == "empty_transaction":
        harms.append((Cost.EMPTY_TRANSACTION, "That aborts its transaction block, which has changed no table."))
    return harms


def _why_harmless(session: Session) -> str:
    if session.kind == "select":
        return (
            "It has changed nothing, unless through a view, which is not looked into. If it is inside a transaction,"
            " its locks may stay until that ends."
        )
    if session.state == "active":
        return "Only its progress is lost; undoing that can take a while."
    return "No data is lost, and any earlier steps of a migration stay applied, so its rerun may fail on them."


def _for_blocking_ddl(pile_up: PileUp, dialect: Dialect) -> Iterator[Remedy]:
    """The waiting statements whose place in the queue is all that stops some others."""
    db = pile_up.db
    # Tables stay marked for flushing after a FLUSH is cancelled, so that would free nobody.
    waits = [wait for wait in pile_up.waits if wait.kind in ("metadata", "global")]
    strong = {one.id for one in db.sessions.values() if one.takes_strong_lock and not one.system}
    queued = {session: wait for wait in waits for session in sorted(strong.intersection(wait.sessions))}
    only_behind_ddl = [wait.blockers for wait in pile_up.waits if queued.keys() >= set(wait.blockers)]
    # Where blockers cannot be seen, other waiters of the same kind may be behind a waiting DDL.
    unexplained: defaultdict[str, set[int]] = defaultdict(set)
    for wait in waits:
        if not wait.blockers:
            unexplained[wait.kind].update(wait.sessions)
    idle = any(db.sessions[root].state.startswith("idle") for root in pile_up.roots)
    retry = (
        f"{'The idle root' if idle else 'What it waits for'} must end before it is retried, or the queue will return."
    )
    for session, wait in queued.items():
        groups = [blockers for blockers in only_behind_ddl if session in blockers]
        others = unexplained[wait.kind]
        if groups or len(others) > (session in others):
            role = "that others queue behind" if groups else "that others probably queue behind"
            remedy = cancelling(db, db.sessions[session], dialect, role=role)
            shared = "Another waiting statement holds them up too." if min(map(len, groups), default=1) > 1 else ""
            yield replace(remedy, effect=_joined(remedy.effect, shared), cleanup=_joined(remedy.cleanup, retry))


def _for_root(pile_up: PileUp, root: Session, dialect: Dialect) -> Iterator[Remedy]:
    if root.id == PREPARED:
        effect = (
            f"Lists prepared transactions, which have no session to end. {dialect.roll_back_prepared}; rolls one back."
            " Ask its transaction manager first: other parts of it may have committed."
        )
        yield Remedy("roll_back", effect, Cost.HALF_DONE, PREPARED, f"{dialect.list_prepared};")
        return
    if root.state == "replaying":
        effect = (
            "The lock is replayed from the primary, so nothing here can release it. There, find the session with a"
            " granted AccessExclusiveLock in pg_locks, and let it commit or end it."
        )
        yield Remedy("wait", effect, session_id=root.id)
        return
    if root.system:  # Ending it trades one incident for another.
        yield Remedy("wait", "The root is replication's or the server's own: do not end it.", session_id=root.id)
        return
    found = []
    if root.state in ("active", "waiting"):
        found.append(cancelling(pile_up.db, root, dialect, role="that holds the lock"))
    if root.kind != "ddl":  # DDL lets go of its locks when it is cancelled.
        found.append(_terminating(pile_up.db, root, dialect))
    if any(one.cost is Cost.DAMAGE for one in found):
        yield Remedy("wait", "Let the root finish: stopping it can destroy data.", session_id=root.id)
    shared = "Other sessions hold the lock too, and must also let go." if len(pile_up.roots) > 1 else ""
    yield from (replace(one, effect=_joined(one.effect, shared)) for one in found)


def _terminating(db: DatabaseSnapshot, root: Session, dialect: Dialect) -> Remedy:
    harms: list[_Harm] = []
    form = _form_now(db, root)
    if root.is_backup:
        harms = [_BACKUP_FAILS]
    elif root.state in ("active", "waiting"):
        harms = [(cost, words) for cost, words in _harms(root, form) if cost > Cost.ROLLBACK]
    elif root.state != "idle_in_transaction" or any(
        one.session_id == root.id and one.kind not in ("metadata", "row", "recovery") for one in db.locks.roots
    ):
        harms = [(Cost.HALF_DONE, "Whatever it took the lock for, such as a backup or a job, may be left half done.")]
    what = "Ends the root session, which rolls back its open transaction and releases its locks."
    cost = max((cost for cost, _ in harms), default=Cost.ROLLBACK)
    effect = _joined(what, *(words for _, words in harms))
    return Remedy("terminate", effect, cost, root.id, f"{dialect.terminate};", form.cleanup)


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))
