"""A server's troubles, other than its locks."""

from collections.abc import Iterator

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Role, Step, facts
from poolwatch.diagnosis.words import code, count, listed, span, table_name
from poolwatch.model.database import DatabaseSnapshot, Down, DownReason, Session

READ_ONLY_NEWS_SECONDS = 3600.0  # After this, being read-only is taken to be the server's new job.

_WHEN_DOWN: dict[DownReason, tuple[str, str]] = {
    "refused": ("cannot be reached", "Check that the server runs, and the network between here and there."),
    "timeout": ("does not answer", "Check the server's load, its disk, and the network between here and there."),
    "full": (
        "has no connection to give",
        "End idle sessions through its admin port, or stop a client that hoards them.",
    ),
    "login": ("refuses poolwatch's login", "Check the account and its password with `poolwatch check`."),
    "tls": ("cannot be reached over TLS", "Check the certificates with `poolwatch check`."),
    "error": ("could not be read", "Run `poolwatch check` against it."),
}


def down_finding(target: str, down: Down) -> Finding:
    state, step = _WHEN_DOWN[down.reason]
    # The others are faults in how poolwatch connects, which say nothing of the server's health.
    outage = down.reason in ("refused", "timeout", "full")
    return Finding(
        "database-down",
        "critical" if outage else "blind",
        "cause" if outage else "risk",
        "database",
        target,
        f"Database {code(target)} {state}",
        "Nothing is known of its sessions and locks.",
        [Step(step)],
        [code(down.detail)],
    )


def database_findings(db: DatabaseSnapshot, *, locked: bool) -> Iterator[Finding]:
    """`locked` is whether it has a lock pile-up, which also fills a server and slows its queries."""
    name = code(db.target)

    def finding(kind: str, role: Role, headline: str, story: str, *steps: Step) -> Finding:
        return Finding(kind, "warning", role, "database", db.target, headline, story, steps)

    if db.seconds_since_writable is not None and db.seconds_since_writable < READ_ONLY_NEWS_SECONDS:
        now = "It is now a replica, as after a failover." if db.role == "replica" else "It refuses writes."
        yield finding(
            "turned-read-only",
            "cause",
            f"Database {name} has turned read-only",
            f"It last took writes {span(db.seconds_since_writable)} ago. {now}",
            Step("After a failover, point writers at the new primary, and have their pools reconnect."),
            Step("Otherwise find what made it read-only, such as a full disk. Never leave two servers writable."),
        )
    # Behind a pile-up the next three are part of its story, and advice here could contradict it.
    core = [code(table_name(*table)) for table, running in db.core_table_slow_queries_running.items() if running]
    if not locked and (core or (db.slow_queries_running or 0) > thresholds.DB_SLOW_QUERIES):
        slowest = _oldest([one for one in db.sessions.values() if one.state == "active" and not one.system])
        yield finding(
            "slow-queries",
            "cause",
            f"Database {name} is running slow queries{f' on {listed(core)}' if core else ''}",
            " ".join(facts(f"{db.slow_queries_running or len(core):,} are running now.", slowest and _quote(slowest))),
            Step("Stop or throttle whatever sends them, then look at their plan."),
        )
    if not locked and (idle := db.oldest_idle_transaction_seconds or 0) > thresholds.DB_IDLE_TRANSACTION_SECONDS:
        session = _oldest([one for one in db.sessions.values() if one.state == "idle_in_transaction"])
        yield finding(
            "idle-transaction",
            "risk",
            f"A transaction on {name} has been idle for {span(idle)}",
            " ".join(facts(session and _quote(session), "A schema change would queue behind it, and stop its tables.")),
            Step("Have its owner commit or roll back, and hold back schema changes until then."),
        )
    if not locked and (ddl := db.oldest_ddl_seconds or 0) > thresholds.DB_DDL_SECONDS:
        session = _oldest([one for one in db.sessions.values() if one.kind == "ddl"])
        yield finding(
            "long-ddl",
            "risk",
            f"A schema change on {name} has run for {span(ddl)}",
            " ".join(facts(session and _quote(session), "It may need an exclusive lock to finish.")),
            Step("Check that it is meant to take this long, and keep transactions on its table short."),
        )
    for sample in db.task_tables:
        for status in sample.statuses:
            working = status.phase == "working"
            limit = thresholds.TASK_WORKING_SECONDS if working else thresholds.TASK_PENDING_SECONDS
            if (oldest := status.oldest_seconds or 0) > limit:
                yield finding(
                    "task-table-stuck" if working else "task-table-backlog",
                    "cause",
                    f"Tasks in {code(sample.table)} are {'stuck' if working else 'not being taken'}",
                    f"{count(status.rows, 'row')} in {code(status.status)}, the oldest for {span(oldest)}.",
                    Step(
                        "Check whether their workers hang or have died, before putting the rows back."
                        if working
                        else "Check that the workers run, and that they finish tasks as fast as those arrive."
                    ),
                )


def _oldest(sessions: list[Session]) -> Session | None:
    return max(sessions, key=lambda one: one.seconds or 0, default=None)


def _quote(session: Session) -> str:
    statement = f": {code(session.statement)}" if session.statement else ""
    return f"The oldest is session {session.id}, of user {code(session.user)}{statement}."
