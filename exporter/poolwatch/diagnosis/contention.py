"""Lock trouble for which no session is to blame: hot rows, and storms of deadlocks or timeouts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import nlargest

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Step, facts, severity
from poolwatch.diagnosis.holders import Holder
from poolwatch.diagnosis.holds import commonest_site
from poolwatch.diagnosis.lock_tree import commonest_statement, hot_rows
from poolwatch.diagnosis.remedies import HOT_ROW_ADVICE
from poolwatch.diagnosis.words import code, count, listed, rate, span, table_name, wait
from poolwatch.model.database import DatabaseSnapshot, LockWait

_MAX_HOT_ROWS = 3


def hot_row_findings(db: DatabaseSnapshot, holders: Mapping[int, Holder]) -> Iterator[Finding]:
    for queue in nlargest(_MAX_HOT_ROWS, hot_rows(db), key=lambda one: len(one.sessions)):
        held = [holders[one] for one in queue.sessions if one in holders]
        is_slow = (
            len(queue.sessions) >= thresholds.DB_HOT_ROW_WAITERS
            and queue.oldest_seconds > thresholds.DB_HOT_ROW_WARNING_SECONDS
        )
        if is_slow or any(one.pool.waiters and 2 * len(held) >= one.pool.in_use for one in held):
            yield _hot_row(db, queue, commonest_site([one.checkout for one in held]))


def _hot_row(db: DatabaseSnapshot, queue: LockWait, site: str) -> Finding:
    waiters, table = len(queue.sessions), table_name(queue.schema, queue.table)
    statement = commonest_statement(db, queue)
    return Finding(
        "hot-row",
        severity(critical=queue.oldest_seconds > thresholds.DB_HOT_ROW_CRITICAL_SECONDS),
        "cause",
        "database",
        db.target,
        f"A row{f' of {code(table)}' if table else ''} on {code(db.target)} is hot",
        f"{count(waiters, 'session')} {wait(waiters)} their turn for it, for up to {span(queue.oldest_seconds)}. "
        f"It changes hands at {rate(queue.turnover or 0)} or more, so no one session is to blame.",
        list(map(Step, HOT_ROW_ADVICE)),
        facts(statement and f"The commonest statement is {code(statement)}."),
        site=site,
    )


def storm_findings(db: DatabaseSnapshot, *, locked: bool) -> Iterator[Finding]:
    """`locked` is whether it has a pile-up or a hot row, which would explain timeouts."""
    if not (errors := db.recent_lock_errors):
        return

    def storm(
        kind: str, noun: str, events: int, story: str, *steps: Step, is_effect: bool = False
    ) -> Iterator[Finding]:
        # A few in a short window are not yet a rate.
        per_minute = events * 60 / max(errors.seconds, 60)
        if per_minute >= thresholds.DB_LOCK_ERRORS_WARNING_PER_MINUTE:
            yield Finding(
                kind,
                severity(critical=per_minute >= thresholds.DB_LOCK_ERRORS_CRITICAL_PER_MINUTE),
                "cause",
                "database",
                db.target,
                f"Database {code(db.target)} has a storm of {noun}s",
                f"It has had {count(events, noun)} in the last {span(errors.seconds)}. {story}",
                steps,
                facts(_contested(db)),
                because=(("database", db.target),) if is_effect else (),
            )

    is_postgresql = db.dialect and db.dialect.engine == "postgresql"
    yield from storm(
        "deadlock-storm",
        "deadlock",
        errors.deadlocks,
        "Each rolls a transaction back.",
        Step("Run fewer of these transactions at once, and have retries back off. Ending a session will not help."),
        Step("The server's log has the statements of each deadlock.")
        if is_postgresql
        else Step("Read the two statements under LATEST DETECTED DEADLOCK.", "SHOW ENGINE INNODB STATUS;"),
        Step("Then have every transaction take its rows in the same order."),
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
