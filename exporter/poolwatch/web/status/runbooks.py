"""The runbooks as HTML, and which of them each finding needs."""

import re

from poolwatch.diagnosis.findings import Finding
from poolwatch.web.shipped import SHIPPED

# By a finding's kind, or else by its link. Each is an alert's name, and so a heading.
RUNBOOKS = {
    "metadata lock": "MetadataLockPileUp",
    "row lock": "RowLockPileUp",
    "lock-pile-up": "ServerLockPileUp",
    "replication-blocked": "ReplicationBlocked",
    "hot-row": "HotRow",
    "deadlock-storm": "DeadlockStorm",
    "lock-timeout-storm": "LockTimeoutStorm",
    "turned-read-only": "DatabaseTurnedReadOnly",
    "database-down": "DatabaseUnreachable",
    "database-full": "DatabaseNearMaxConnections",
    "database-nearly-full": "DatabaseNearMaxConnections",
    "database-partly-seen": "PoolwatchCollectorFailing",
    "idle-transaction": "DatabaseIdleTransaction",
    "long-ddl": "DatabaseLongDDL",
    "slow-queries": "DatabaseSlowQueries",
    "task-table-stuck": "TaskTableStuck",
    "task-table-backlog": "TaskTableBacklog",
    "connection-leak": "ConnectionLeak",
    "slow-connect": "ConnectionAcquireSlow",
    "pool-was-short": "ConnectionAcquireTimeouts",
    "connection_pool": "ConnectionPoolSaturated",
    "deadlock": "ExecutorDeadlocked",
    "probable-deadlock": "ExecutorDeadlocked",
    "stalled": "ExecutorStalled",
    "workers-hung": "ExecutorStalled",
    "task-stuck": "ExecutorTaskStuck",
    "tasks-failing": "ExecutorFailing",
    "nested-submit": "ExecutorNestedSubmit",
    "executor-partly-seen": "PoolwatchPartlySeen",
    "executor": "ExecutorBacklogGrowing",
    "listener": "RequestsQueued",
    "broker-unread": "BrokerUnreadable",
    "broker": "BrokerBacklog",
    "event_loop": "EventLoopBlocked",
    "retry-loop": "RetryLoop",
    "operation-failing": "OperationFailing",
    "operation-slow-and-failing": "OperationSlowAndFailing",
    "operation-stuck": "OperationStuck",
    "operation-long": "OperationStuck",
    "operation": "OperationSlow",
    "threads-stuck": "ExecutorStalled",
    "process": "PoolwatchStale",
    "stale-worker": "PoolwatchStale",
    "one-worker-only": "PoolwatchUnshared",
    "poolwatch": "PoolwatchPartlySeen",
}


def runbook_of(finding: Finding) -> str | None:
    lock = re.search(r" for a (\w+ lock)", finding.headline) if finding.kind == "lock-pile-up" else None
    return RUNBOOKS.get(lock[1] if lock else "") or RUNBOOKS.get(finding.kind) or RUNBOOKS.get(finding.link)


def runbooks_html() -> str:
    from markdown_it import MarkdownIt  # It costs memory, and most runs never show a runbook.

    source = (SHIPPED / "docs/runbooks.md").read_text(encoding="utf-8")
    source = re.sub(r"\[([^]]+)]\([\w-]+\.md[^)]*\)", r"\1", source)  # The other pages are not shipped.
    html: str = MarkdownIt("js-default").render(source)
    return re.sub(r"<h2>(\w+)", lambda heading: f'<h2 id="{heading[1].lower()}">{heading[1]}', html)
