"""Turns a server's users, waits and roots into a bounded number of series."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from heapq import nlargest

from poolwatch.diagnosis.lock_tree import pile_ups
from poolwatch.diagnosis.remedies import MAX_SHOWN, remedies
from poolwatch.model.database import DatabaseSnapshot, LockWait, RootBlocker, Session
from poolwatch.model.labels import OTHER, SYSTEM_USER

MAX_USERS = 50
MAX_TABLES = 100  # For each metric that has a table label; the ones with most waiters are kept.
MAX_PILE_UPS = 3  # With remedies, for each kind of lock.
# A program's name often goes on with a client's address or a process id.
_PROGRAM = re.compile(r"[A-Za-z_ -]{0,40}")

Labels = tuple[str, ...]


def _largest(sizes: Mapping[Labels, float], limit: int) -> set[Labels]:
    # Ties go by name, so that the same series are kept from one scrape to the next.
    return set(sizes if len(sizes) <= limit else nlargest(limit, sizes, key=lambda key: (sizes[key], key)))


def sessions(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    counts = db.session_counts or {}
    by_user: Counter[Labels] = Counter()
    for (user, _), count in counts.items():
        by_user[user,] += count
    kept = _largest(by_user, MAX_USERS)
    series: Counter[Labels] = Counter()
    for (user, state), count in counts.items():
        series[user if (user,) in kept else OTHER, state] += count
    return series


def table_waiters(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    counts: Counter[Labels] = Counter()
    for wait in db.locks.waits:
        if wait.schema or wait.table:
            counts[wait.kind, wait.schema, wait.table] += len(wait.sessions)
    kept = _largest(counts, MAX_TABLES)
    series: Counter[Labels] = Counter()
    for key, count in counts.items():
        series[key if key in kept else (key[0], OTHER, OTHER)] += count
    return series


def _root_groups(db: DatabaseSnapshot) -> tuple[dict[Labels, list[RootBlocker]], dict[Labels, list[RootBlocker]]]:
    """The roots of each series that keeps its names, and of each folded one."""
    groups = defaultdict(list)
    for root in db.locks.roots:
        session = db.sessions[root.session_id]
        user = SYSTEM_USER if session.system else session.user
        groups[root.kind, root.schema, root.table, user, session.state].append(root)
    kept = _largest({key: max(len(root.waiters) for root in roots) for key, roots in groups.items()}, MAX_TABLES)
    named: dict[Labels, list[RootBlocker]] = {}
    folded: dict[Labels, list[RootBlocker]] = {}
    for key, roots in groups.items():
        if key in kept and key[1:4] != (OTHER,) * 3:
            named[key] = roots
        else:
            folded.setdefault((key[0], OTHER, OTHER, OTHER, key[4]), []).extend(roots)
    return named, folded


def root_waiters(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    named, folded = _root_groups(db)
    return {key: len(frozenset().union(*{root.waiters for root in roots})) for key, roots in (named | folded).items()}


def root_counts(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    named, folded = _root_groups(db)
    return {key: len({root.session_id for root in roots}) for key, roots in (named | folded).items()}


def root_sessions(db: DatabaseSnapshot) -> Mapping[str, int]:
    return Counter(kind for kind, _ in {(root.kind, root.session_id) for root in db.locks.roots})


def _oldest(sessions: Iterable[Session]) -> int:
    return max(sessions, key=lambda session: (session.seconds or 0, -session.id)).id


def root_ids(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    named, _ = _root_groups(db)
    return {key: _oldest(db.sessions[root.session_id] for root in roots) for key, roots in named.items()}


def root_programs(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    names = ((key, _PROGRAM.findall(db.sessions[root].program)[0].strip("_ -")) for key, root in root_ids(db).items())
    return {(*key, name): 1 for key, name in names if name}


def root_rows_changed(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    return {key: rows for key, root in root_ids(db).items() if (rows := db.sessions[root].rows_changed) is not None}


def _hot_rows(db: DatabaseSnapshot) -> Mapping[Labels, LockWait]:
    hot: dict[Labels, LockWait] = {(wait.schema, wait.table): wait for wait in db.locks.waits if wait.turnover}
    return {key: hot[key] for key in _largest({key: len(wait.sessions) for key, wait in hot.items()}, MAX_TABLES)}


def hot_row_waiters(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    return {key: len(wait.sessions) for key, wait in _hot_rows(db).items()}


def hot_row_seconds(db: DatabaseSnapshot) -> Mapping[Labels, float]:
    return {key: wait.oldest_seconds for key, wait in _hot_rows(db).items()}


def hot_row_turnover(db: DatabaseSnapshot) -> Mapping[Labels, float]:
    return {key: wait.turnover or 0 for key, wait in _hot_rows(db).items()}


def replication_blocked_seconds(db: DatabaseSnapshot) -> float | None:
    """Absent unless an applier runs, and every waiter is listed."""
    if waits := db.replication_waits:
        return max(wait.oldest_seconds for wait in waits)
    listed = sum(len(wait.sessions) for wait in db.locks.waits)
    return 0 if db.appliers and db.locks.waiters and listed >= sum(db.locks.waiters.values()) else None


def replication_blocker_ids(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    roots = tuple(root for root in db.locks.roots if not db.appliers.isdisjoint(root.waiters))
    return root_ids(replace(db, locks=replace(db.locks, roots=roots))) if roots else {}


def remedy_ids(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    """A pile-up is listed under each kind of lock that its sessions wait for, since each kind has its own alert."""
    series: dict[Labels, int] = {}
    listed: Counter[str] = Counter()
    for pile_up in pile_ups(db):
        # Named locks have no alert, and their standbys would keep a series for ever.
        kinds = [kind for kind in pile_up.kinds if kind != "user" and listed[kind] < MAX_PILE_UPS]
        listed.update(kinds)
        for rank, one in enumerate(remedies(pile_up)[:MAX_SHOWN] if kinds else (), 1):
            about = pile_up.wait.schema, pile_up.wait.table, one.template, one.cost.name.lower(), one.text
            series |= {(kind, str(listed[kind]), str(rank), *about): one.session_id or 0 for kind in kinds}
    return series


def _oldest_by_table(db: DatabaseSnapshot, found: Iterable[tuple[Labels, Session]]) -> Mapping[Labels, int]:
    groups = defaultdict(list)
    for table, session in found:
        if not session.system:  # These ids are for cancelling, which would stop replication.
            groups[table].append(session)
    sizes = dict.fromkeys(groups, 0)
    for wait in db.locks.waits:
        if (wait.schema, wait.table) in sizes:
            sizes[wait.schema, wait.table] += len(wait.sessions)
    kept = _largest(sizes, MAX_TABLES)
    return {table: _oldest(sessions) for table, sessions in groups.items() if table in kept}


def waiting_ddl_ids(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    ddl = {session.id for session in db.sessions.values() if session.takes_strong_lock}
    found = (
        ((wait.schema, wait.table) if wait.schema or wait.table else session.table, session)
        for wait in db.locks.waits
        if wait.kind == "metadata"
        for session in map(db.sessions.__getitem__, ddl.intersection(wait.sessions))
    )
    return _oldest_by_table(db, found)


def blocking_ddl_ids(db: DatabaseSnapshot) -> Mapping[Labels, int]:
    found = (
        ((root.schema, root.table), session)
        for root in db.locks.roots
        if root.kind == "metadata" and (session := db.sessions[root.session_id]).kind == "ddl"
        if session.state == "active"
    )
    return _oldest_by_table(db, found)
