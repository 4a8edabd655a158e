"""Lock pile-ups, told from the worker that waits to the session that is to blame."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.holders import Holder, workers_waiting
from poolwatch.diagnosis.lock_tree import Node, Remedy, lock_tree, remedies, suspects, walk
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.words import code, count, listed, place, sentence, span, table_name, wait
from poolwatch.model.database import PREPARED, DatabaseSnapshot, LockKind, LockWait, Session

_MAX_PILE_UPS = 5  # Of one server.
_MAX_LINKS = 3
_MAX_REMEDIES = 3  # Of those that lose nothing, and again of those that do.
_FORMING_SECONDS = 1.0  # A crowd that has stood this long is shown before it would page anyone.


def lock_findings(seen: Observation, db: DatabaseSnapshot, holders: Mapping[int, Holder]) -> Iterator[Finding]:
    pile_ups = (_PileUp(db, top, holders) for top in lock_tree(db) if top.children)
    for pile_up in islice((one for one in pile_ups if one.matters), _MAX_PILE_UPS):
        yield pile_up.finding(seen)
    for kind in sorted(db.locks.waiters.keys() - {one.kind for one in db.locks.waits}):
        if (waiters := db.locks.waiters[kind]) >= _crowd(kind):
            yield _counted_only(db, kind, waiters)


def _crowd(kind: LockKind) -> int:
    return thresholds.DB_ROW_LOCK_WAITERS if kind == "row" else thresholds.DB_LOCK_WAITERS


class _PileUp:
    def __init__(self, db: DatabaseSnapshot, top: Node, holders: Mapping[int, Holder]) -> None:
        self.db, self.top, self.holders = db, top, holders
        nodes = [node for _, node in walk(top.children)]
        self.waiters = {session for node in nodes for session in node.ids}
        self.oldest = max(node.wait.oldest_seconds for node in nodes if node.wait)
        self.chain = [top]  # From the root to the largest crowd.
        while self.chain[-1].children:
            self.chain.append(max(self.chain[-1].children, key=lambda node: len(node.ids) + node.held_up))
        assert self.chain[-1].wait
        self.wait: LockWait = self.chain[-1].wait
        # Where blockers cannot be seen, a waiting DDL stands beside the crowd that it probably holds up.
        others = () if top.ids else (node for node in top.children if node is not self.chain[1])
        beside = (node.session for node in others if node.wait and node.wait.kind == self.wait.kind)
        self.dam = next((one for one in beside if one and one.takes_strong_lock), None)
        self.pools = Counter(holders[session].pool.name for session in self.waiters if session in holders)
        self.crowded = len(self.waiters) >= _crowd(self.wait.kind)

    @property
    def matters(self) -> bool:
        # One session may wait on a named lock for ever by design, as a standby does.
        long = self.oldest > thresholds.DB_LOCK_WAIT_SECONDS and self.wait.kind != "user"
        starves_a_pool = any(self.holders[one].pool.waiters for one in self.waiters if one in self.holders)
        return long or starves_a_pool or (self.crowded and self.oldest >= _FORMING_SECONDS)

    def finding(self, seen: Observation) -> Finding:
        db, waiters = self.db, len(self.waiters)
        roots = {root.session_id for root in db.locks.roots if self.chain[1].ids[0] in root.waiters}
        others = sorted(roots.difference(self.top.ids))
        fixes = [one for one in remedies(db) if one.session_id in self.waiters or one.session_id in roots]
        fixes.sort(key=lambda one: (one.loses_work, one.session_id in others))
        safe, lossy = ([one for one in fixes if one.loses_work is loses][:_MAX_REMEDIES] for loses in (False, True))
        release = "; or ".join(map(self._offer, [*safe[:1], *lossy][:2]))
        return Finding(
            "lock-pile-up",
            severity(critical=self.crowded and self.oldest > thresholds.DB_LOCK_WAIT_SECONDS),
            "cause",
            "database",
            db.target,
            f"{count(waiters, 'session')} on {code(db.target)} {wait(waiters)} for {self._lock()}",
            " ".join(facts(self._story(seen), release and f"To release it: {release}.")),
            [Step(one.effect, one.statement, one.loses_work) for one in safe + lossy]
            or [Step("Find what holds the lock, and let it finish. Hold back schema changes until then.")],
            facts(
                f"The longest wait is {span(self.oldest)}.",
                not self.top.ids and _suspects(db),
                others and f"The lock is also held by {listed([_name(one) for one in others])}; all must let go.",
                *(_quote(one) for one in (self.dam, *(node.session for node in self.chain[:-1][:_MAX_LINKS])) if one),
            ),
            "" if self.top.ids else _what_would_name_the_root(db),
        )

    def _lock(self) -> str:
        name = table_name(self.wait.schema, self.wait.table) or (self.dam and table_name(*self.dam.table))
        return f"a {self.wait.kind} lock{f' on {code(name)}' if name else ''}"

    def _story(self, seen: Observation) -> str:
        between = self.chain[-2:0:-1]
        links = [f"behind {_waiter(node.ids[0], node.session)}" for node in between[:_MAX_LINKS]]
        links += facts(
            len(between) > _MAX_LINKS and f"behind {len(between) - _MAX_LINKS:,} more",
            self.dam and f"probably behind {_waiter(self.dam.id, self.dam)}",
            f"behind {self._root()}",
        )
        waits_for = f"for {self._lock()}, {', '.join(links)}"
        if not self.pools:
            crowd = len(self.chain[-1].ids)
            return sentence(f"{count(crowd, 'session')} {wait(crowd)} {waits_for}")
        [(name, waiting)] = self.pools.most_common(1)
        pool = next(one.pool for one in self.holders.values() if one.pool.name == name)
        workers = workers_waiting(seen, name)
        # A pool lists only its oldest checkouts, and only those held for a while.
        some = "" if waiting >= pool.in_use else f"{'at least ' * (len(pool.checkouts) < pool.in_use)}{waiting:,} of "
        held = count(pool.in_use, "connection")
        whose = f"its {held}" if workers else f"the {held} in use from pool {code(name)}"
        return sentence(workers, f"{some}{whose} {wait(waiting)} {waits_for}")

    def _root(self) -> str:
        if not self.top.ids:
            return "a session that cannot be seen"
        root, holder = self.top.session, self.holders.get(self.top.ids[0])
        site = holder and holder.checkout.site and f"checked out at {place(holder.checkout.site)}"
        return ", ".join(facts(_name(self.top.ids[0]), root and root.id != PREPARED and _doing(root), site))

    def _offer(self, remedy: Remedy) -> str:
        if remedy.session_id == PREPARED:
            effect = "rolls it back" if remedy.loses_work else "lists prepared transactions"
        elif self.db.dialect and remedy.statement == self.db.dialect.cancel_statement(remedy.session_id):
            verb = _verb(self.db.sessions.get(remedy.session_id))
            effect = f"cancels the {verb}{' and rolls back its transaction' if remedy.loses_work else ''}"
        else:
            effect = "rolls that transaction back"
        return f"{code(remedy.statement)}, which {effect}"


def _name(session_id: int) -> str:
    return "a prepared transaction" if session_id == PREPARED else f"session {session_id}"


def _verb(session: Session | None) -> str:
    word = "".join(session.statement.split(maxsplit=1)[:1]) if session else ""
    return word.upper() if word.isascii() and word.isalpha() else "statement"


def _a_statement(session: Session | None) -> str:
    verb = _verb(session)
    return f"{'an' if verb[0] in 'AEIOU' else 'a'} {verb}"


def _waiter(session_id: int, session: Session | None) -> str:
    return _a_statement(session) if session and session.takes_strong_lock else _name(session_id)


def _doing(session: Session) -> str:
    doing = {
        "idle_in_transaction": "idle in a transaction",
        "active": f"running {_a_statement(session)}",
        "waiting": "itself waiting for a lock",
        "unknown": "in a state that cannot be seen",
    }.get(session.state, session.state)
    return doing if session.seconds is None else f"{doing} for {span(session.seconds)}"


def _quote(session: Session) -> str:
    if session.id == PREPARED:
        return ""
    whose = "the server's own" if session.system else f"of user {code(session.user)}"
    ran = f"{'last ran' if session.state.startswith('idle') else 'runs'} {code(session.statement)}"
    return f"Session {session.id}, {whose}, {ran if session.statement else 'shows no statement'}."


def _suspects(db: DatabaseSnapshot) -> str:
    named = [f"{_name(one.id)} ({_doing(one)})" for one in suspects(db)]
    return f"Suspects, any of which may be innocent: {listed(named)}." if named else ""


def _what_would_name_the_root(db: DatabaseSnapshot) -> str:
    if all(source.available for source in db.sources) and all(run.success and not run.skipped for run in db.collectors):
        return "To name the blocker it would need the server to say who holds this lock, which it does not."
    return f"To name the blocker it would need the part of {code(db.target)} that it cannot see, listed below."


def _counted_only(db: DatabaseSnapshot, kind: LockKind, waiters: int) -> Finding:
    return Finding(
        "lock-pile-up",
        "critical",
        "cause",
        "database",
        db.target,
        f"{count(waiters, 'session')} on {code(db.target)} wait for a {kind} lock",
        "The server counts them, but who waits for whom was not read.",
        [Step("Shed the traffic that takes this lock. With fewer waiters, the blocker can be read without harm.")],
        facts(_suspects(db)),
        _what_would_name_the_root(db),
    )
