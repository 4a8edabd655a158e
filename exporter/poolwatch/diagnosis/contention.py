"""Lock trouble for which no session is to blame: hot rows, and storms of deadlocks or timeouts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import nlargest

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.holders import OWN_WAIT_SECONDS, Holder, cure, work_of
from poolwatch.diagnosis.holds import commonest_site
from poolwatch.diagnosis.lock_tree import commonest_statement, hot_rows, is_deadlocking
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.remedies import DEADLOCK_ADVICE, HOT_ROW_ADVICE
from poolwatch.diagnosis.words import code, count, listed, rate, span, table_name, wait
from poolwatch.model.database import DatabaseSnapshot, LockErrors, LockWait

_MAX_HOT_ROWS = 3


def hot_row_findings(seen: Observation, db: DatabaseSnapshot, holders: Mapping[int, Holder]) -> Iterator[Finding]:
    if is_deadlocking(db):  # Its rows change hands too, each time that the server picks a victim.
        return
    for queue in nlargest(_MAX_HOT_ROWS, hot_rows(db), key=lambda one: len(one.sessions)):
        held = [holders[one] for one in queue.sessions if one in holders]
        is_slow = (
            len(queue.sessions) >= thresholds.DB_HOT_ROW_WAITERS
            and queue.oldest_seconds > thresholds.DB_HOT_ROW_WARNING_SECONDS
        )
        is_slow |= queue.oldest_seconds >= OWN_WAIT_SECONDS and any(not one.in_pooler for one in held)
        if is_slow or any(one.pool.waiters and 2 * len(held) >= one.pool.in_use for one in held):
            yield _hot_row(seen, db, queue, commonest_site([one.checkout for one in held]))


def _hot_row(seen: Observation, db: DatabaseSnapshot, queue: LockWait, site: str) -> Finding:
    waiters, table = len(queue.sessions), table_name(queue.schema, queue.table)
    statement = commonest_statement(db, queue)
    # Whoever has the row now took its connection where the waiters did. A driver in C hides its socket.
    holder = work_of(seen, lambda one: one.site == site) if site else None
    holder = holder if holder and holder.kind != "unknown" else None
    doing = f" Its likely holder {holder.doing(many=False)}{holder.where}." if holder else ""
    return Finding(
        "hot-row",
        severity(critical=queue.oldest_seconds > thresholds.DB_HOT_ROW_CRITICAL_SECONDS),
        "cause",
        "database",
        db.target,
        f"A row{f' of {code(table)}' if table else ''} on {code(db.target)} is hot",
        f"{count(waiters, 'session')} {wait(waiters)} their turn for it, for up to {span(queue.oldest_seconds)}. "
        f"It changes hands at {rate(queue.turnover or 0)} or more, so no one session is to blame.{doing}",
        [*map(Step, HOT_ROW_ADVICE), *cure(holder)],
        facts(statement and f"The commonest statement is {code(statement)}."),
        site=site,
    )


def storm_findings(db: DatabaseSnapshot, *, locked: bool) -> Iterator[Finding]:
    """`locked` is whether it has a pile-up or a hot row, which would explain timeouts."""
    errors = db.recent_lock_errors or LockErrors(0, 0, 0.0)
    cycle, waiters = len(db.locks.deadlocked), db.locks.by_kind.get("row", 0)
    standing = is_deadlocking(db) and f"{cycle:,} sessions are deadlocked now, and {waiters:,} wait for rows."

    def storm(
        kind: str, noun: str, events: int, story: str, *steps: Step, is_effect: bool = False, is_seen: bool = False
    ) -> Iterator[Finding]:
        # A few in a short window are not yet a rate.
        per_minute = events * 60 / max(errors.seconds, 60)
        if is_seen or per_minute >= thresholds.DB_LOCK_ERRORS_WARNING_PER_MINUTE:
            yield Finding(
                kind,
                severity(critical=per_minute >= thresholds.DB_LOCK_ERRORS_CRITICAL_PER_MINUTE),
                "cause",
                "database",
                db.target,
                f"Database {code(db.target)} has a storm of {noun}s",
                f"It has had {count(events, noun)} in the last {span(errors.seconds)}. {story}" if events else story,
                steps,
                facts(_contested(db)),
                because=(("database", db.target),) if is_effect else (),
            )

    is_postgresql = db.dialect and db.dialect.engine == "postgresql"
    yield from storm(
        "deadlock-storm",
        "deadlock",
        errors.deadlocks,
        " ".join(facts(standing, "Each deadlock rolls a transaction back.")),
        Step(DEADLOCK_ADVICE[0]),
        Step("The server's log has the statements of each deadlock.")
        if is_postgresql
        else Step("Read the two statements under LATEST DETECTED DEADLOCK.", "SHOW ENGINE INNODB STATUS;"),
        Step(DEADLOCK_ADVICE[1]),
        is_seen=bool(standing),
    )
    yield from storm(
        "lock-timeout-storm",
        "lock-wait timeout",
        errors.timeouts,
        "Each fails a statement, and leaves the queue too short to look like a pile-up.",
        Step("Run `poolwatch blockers` while they last: it names the holder, or says that the row is hot."),
        Step("Have retries back off. A longer timeout would only lengthen the queue."),
        is_effect=locked,
    )


def _contested(db: DatabaseSnapshot) -> str:
    tables: Counter[str] = Counter()
    for one in (one for one in db.locks.waits if one.table):
        tables[code(table_name(one.schema, one.table))] += len(one.sessions)
    return f"Sessions are now waiting for {listed([name for name, _ in tables.most_common()])}." if tables else ""
