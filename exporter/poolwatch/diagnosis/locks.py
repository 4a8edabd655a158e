"""Lock pile-ups, told from the worker that waits to the session that is to blame."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice, takewhile

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowd
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.holders import OWN_WAIT_SECONDS, Holder, cure, work_of, workers_waiting
from poolwatch.diagnosis.lock_tree import PileUp, identity, lock_name, pile_ups, suspects
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.remedies import COST_WORDS, MAX_SHOWN, remedies
from poolwatch.diagnosis.words import code, count, listed, place, sentence, span, table_name, wait
from poolwatch.model.database import PREPARED, DatabaseSnapshot, LockKind, LockWait, Session
from poolwatch.model.threads import ThreadStack

_MAX_PILE_UPS = 5  # Of one server.
_MAX_LINKS = 3
_FORMING_SECONDS = 1.0  # A crowd that has stood this long is shown before it would page anyone.
_FIND_THE_ROOT = "Find what holds the lock, and let it finish. Hold back schema changes until then."
_SHED = "Shed the traffic that takes this lock. With fewer waiters, the blocker can be read without harm."
_WITH_NO_ROOT = {"row": _SHED, "recovery": "Ask the owners of the oldest transactions to end them, the oldest first."}


def lock_findings(seen: Observation, db: DatabaseSnapshot, holders: Mapping[int, Holder]) -> Iterator[Finding]:
    stories = (_Story(seen, one, holders) for one in pile_ups(db))
    for story in islice((one for one in stories if one.matters), _MAX_PILE_UPS):
        yield story.finding()
    for kind in sorted(db.locks.by_kind.keys() - {one.kind for one in db.locks.waits} - {"user"}):
        if (waiters := db.locks.by_kind[kind]) >= _crowd(kind):
            yield _counted_only(db, kind, waiters)


def _crowd(kind: LockKind) -> int:
    return thresholds.DB_ROW_LOCK_WAITERS if kind == "row" else thresholds.DB_LOCK_WAITERS


class _Story:
    def __init__(self, seen: Observation, pile_up: PileUp, holders: Mapping[int, Holder]) -> None:
        self.seen, self.pile_up, self.holders = seen, pile_up, holders
        self.db, self.top, self.chain, self.wait = pile_up.db, pile_up.top, pile_up.chain, pile_up.wait
        self.held = [holders[session] for session in pile_up.waiters if session in holders]
        self.starves_a_pool = any(one.pool.waiters for one in self.held)
        # Sessions may wait for a named lock for ever by design, as standbys do. They count only if more wait on them.
        self.hurts_callers = self.starves_a_pool or self._holds_up_requests()
        counted = [one for one in pile_up.waits if one.kind != "user" or self.hurts_callers]
        self.oldest = max((one.oldest_seconds for one in counted), default=0.0)
        self.counted = {session for one in counted for session in one.sessions}
        self.crowded = len(self.counted) >= _crowd(self.wait.kind)
        # Where blockers cannot be seen, a waiting DDL stands beside the crowd that it probably holds up.
        others = () if self.top.ids else (node for node in self.top.children if node is not self.chain[1])
        beside = (node.session for node in others if node.wait and node.wait.kind == self.wait.kind)
        self.blocking_ddl = next((one for one in beside if one and one.takes_strong_lock), None)
        self.pools = Counter(one.pool.name for one in self.held)
        replication = (one for one in pile_up.waits if not self.db.appliers.isdisjoint(one.sessions))
        self.replication = max(replication, key=lambda one: one.oldest_seconds, default=None)
        self.replication_seconds = self.replication.oldest_seconds if self.replication else 0.0

    def _holds_up_requests(self) -> bool:
        """An operation that holds one of the waiting connections began before it took that."""
        began = (one.now.oldest_at for one in self.seen.longest_operations)
        taken = [one.checkout.since for one in self.held if not one.in_pooler]
        return any(at is not None and at <= since for at in began for since in taken)

    @property
    def matters(self) -> bool:
        if self.pile_up.is_part_of_a_storm:
            return False
        long = self.oldest > thresholds.DB_LOCK_WAIT_SECONDS
        long |= self.replication_seconds > thresholds.DB_REPLICATION_WARNING_SECONDS
        is_forming = self.crowded and self.oldest >= _FORMING_SECONDS
        return long or self.starves_a_pool or is_forming or self._own_wait_seconds() >= OWN_WAIT_SECONDS

    def _own_wait_seconds(self) -> float:
        """0 unless this program is among the waiters. Its sockets tell how long, even if the server's word is old."""
        ages = [one.wait.silent_seconds or 0.0 for one, session in self._talking() if session.id in self.counted]
        holds = any(not self.holders[one].in_pooler for one in self.counted & self.holders.keys())
        return max([self.oldest, *ages]) if ages or holds else 0.0

    def _talking(self) -> Iterator[tuple[ThreadStack, Session]]:
        """This program's stacks that wait for the server, each with its session."""
        for stack in (one for sample in self.seen.samples[-1:] for one in sample.stacks):
            if stack.wait.peer in self.db.addresses and (session := self.seen.session_of(self.db, stack)):
                yield stack, session

    @cached_property
    def _root_holder(self) -> Crowd | None:
        """What has the root's connection, if that is this program's work and it leaves the connection idle."""
        root = self.top.session
        if not (root and root.state.startswith("idle") and (holder := self.holders.get(root.id))):
            return None
        # It may have gone back since the server was read.
        return work_of(
            self.seen, lambda one: (one.holder, one.since) == (holder.checkout.holder, holder.checkout.since)
        )

    @property
    def is_critical(self) -> bool:
        """A few sessions are enough, if they are all that a pool has and its clients queue behind them."""
        stops_many = (self.crowded or self.starves_a_pool) and self.oldest > thresholds.DB_LOCK_WAIT_SECONDS
        return stops_many or self.replication_seconds > thresholds.DB_REPLICATION_CRITICAL_SECONDS

    def finding(self) -> Finding:
        db, waiters = self.db, len(self.pile_up.waiters)
        others = self.pile_up.roots[len(self.top.ids) :]
        choices = remedies(self.pile_up, proven_harmful=self.hurts_callers)[:MAX_SHOWN]
        offered = takewhile(lambda one: one.statement, choices[:2])
        release = "; or ".join(f"{code(one.statement)}, which {COST_WORDS[one.cost]}" for one in offered)
        is_replication = self.replication and not self.crowded
        who = f"{count(waiters, 'session')} on {code(db.target)} {wait(waiters)}"
        lock = self._lock(self.pile_up.root_wait)
        stale = self.replication and f"Replication has stood for {span(self.replication_seconds)}, so reads are stale."
        steps = [Step(one.text, one.statement, one.loses_work) for one in choices]
        holder = self._root_holder
        doing = holder and f"The holder of that connection {holder.doing(many=False)}{holder.where}."
        return Finding(
            "replication-blocked" if is_replication else "lock-pile-up",
            severity(critical=self.is_critical),
            "cause",
            "database",
            db.target,
            f"{f'Replication on {code(db.target)} waits' if is_replication else who} for {lock}",
            " ".join(facts(self._story(), doing, stale, release and f"To release it: {release}.")),
            [*steps, *cure(holder)] or [Step(_WITH_NO_ROOT.get(self.wait.kind, _FIND_THE_ROOT))],
            facts(
                f"The longest wait is {span(self.oldest)}.",
                not self.top.ids and _suspects(db),
                others and f"The lock is also held by {listed([_name(one) for one in others])}; all must let go.",
                *(
                    _quote(one)
                    for one in (self.blocking_ddl, *(node.session for node in self.chain[:-1][:_MAX_LINKS]))
                    if one
                ),
            ),
            "" if self.top.ids else _what_would_name_the_root(db),
            alternatives=True,
            site=self._site(),
        )

    def _site(self) -> str:
        """The line that checked the root's connection out, or else the one that waits for the root's statement."""
        if not (root := self.top.session):
            return ""
        if (holder := self.holders.get(root.id)) and holder.checkout.site:
            return holder.checkout.site
        return next((one.site for one, session in self._talking() if session is root), "")

    def _lock(self, awaited: LockWait) -> str:
        name = table_name(awaited.schema, awaited.table) or (self.blocking_ddl and table_name(*self.blocking_ddl.table))
        return f"{lock_name(awaited.kind)}{f' on {code(name)}' if name else ''}"

    def _story(self) -> str:
        between = self.chain[-2:0:-1]
        links = [f"behind {_waiter(node.ids[0], node.session)}" for node in between[:_MAX_LINKS]]
        links += facts(
            len(between) > _MAX_LINKS and f"behind {len(between) - _MAX_LINKS:,} more",
            self.blocking_ddl and f"probably behind {_waiter(self.blocking_ddl.id, self.blocking_ddl)}",
            (first := self._lock(self.pile_up.root_wait)) != self._lock(self.wait) and f"behind {first}",
            f"behind {self._root()}",
        )
        waits_for = f"for {self._lock(self.wait)}, {', '.join(links)}"
        if self.db.appliers.issuperset(self.chain[-1].ids):
            return sentence(f"replication waits {waits_for}")
        if not self.pools:
            crowd = len(self.chain[-1].ids)
            return sentence(f"{count(crowd, 'session')} {wait(crowd)} {waits_for}")
        [(name, waiting)] = self.pools.most_common(1)
        pool = next(one.pool for one in self.holders.values() if one.pool.name == name)
        workers = workers_waiting(self.seen, name)
        # A pool lists only its oldest checkouts, and only those held for a while.
        some = "" if waiting >= pool.in_use else f"{'at least ' * (len(pool.checkouts) < pool.in_use)}{waiting:,} of "
        held = count(pool.in_use, "connection")
        whose = f"its {held}" if workers else f"the {held} in use from pool {code(name)}"
        return sentence(workers, f"{some}{whose} {wait(waiting)} {waits_for}")

    def _root(self) -> str:
        if not self.top.ids:
            return "a session that cannot be seen"
        root, holder = self.top.session, self.holders.get(self.top.ids[0])
        if root and root.state == "replaying":
            return f"a lock replayed from the primary{f', {code(self.db.primary)}' if self.db.primary else ''}"
        site = holder and holder.checkout.site and f"checked out at {place(holder.checkout.site)}"
        return ", ".join(facts(_name(self.top.ids[0]), root and root.id != PREPARED and _doing(self.db, root), site))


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


def _doing(db: DatabaseSnapshot, session: Session) -> str:
    doing = {
        "idle_in_transaction": "idle in a transaction",
        "active": f"running {_a_statement(session)}",
        "waiting": "itself waiting for a lock",
        "unknown": "in a state that cannot be seen",
    }.get(session.state, session.state)
    if session.seconds is None:
        return doing
    if db.idle_error_seconds > 1 and session.state.startswith("idle"):  # It may include the last statement's own wait.
        return f"{doing} for at most {span(session.seconds)}"
    return f"{doing} for {span(session.seconds)}"


def _quote(session: Session) -> str:
    if session.state in ("prepared", "replaying"):
        return ""
    ran = f"{'last ran' if session.state.startswith('idle') else 'runs'} {code(session.statement)}"
    who = ", ".join(identity(session, code))
    return f"Session {session.id} ({who}) {ran if session.statement else 'shows no statement'}."


def _suspects(db: DatabaseSnapshot) -> str:
    named = [f"{_name(one.id)} ({_doing(db, one)})" for one in suspects(db)]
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
        [Step(_SHED)],
        facts(_suspects(db)),
        _what_would_name_the_root(db),
    )
