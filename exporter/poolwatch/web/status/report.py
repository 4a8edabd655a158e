"""/api/status: all that the page shows. What cannot be seen, or has not happened yet, is null and never 0."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from heapq import nlargest, nsmallest
from itertools import islice
from math import isinf

from poolwatch.diagnosis.backlog import flow
from poolwatch.diagnosis.findings import Finding, Link, verdict
from poolwatch.diagnosis.holders import Holder, Holders
from poolwatch.diagnosis.lock_tree import Node, lock_tree, walk
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import Trend, bucket_of, failures, quantile
from poolwatch.diagnosis.words import table_name
from poolwatch.model.application import ConnectionPoolSnapshot, EventLoopSnapshot, ExecutorSnapshot, OperationSnapshot
from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.database import DatabaseSnapshot
from poolwatch.model.histogram import Histogram
from poolwatch.model.incidents import Json
from poolwatch.model.listeners import ListenerSnapshot
from poolwatch.monitor.monitor import Diagnosis
from poolwatch.web.status.own_threads import threads_of
from poolwatch.web.status.runbooks import runbook_of

MAX_LISTED = 10  # Checkouts, and keys.
MAX_TREE_NODES = 200  # Of each server.
_FOR_JOINING = ("because", "waits_for", "hogs", "harm")


def describe(latest: Diagnosis) -> Json:
    status = report(latest.seen, latest.findings)
    findings = [{**one, "start": start} for one, start in zip(status["findings"], latest.starts, strict=True)]
    return {"at": latest.at, **status, "findings": findings}


def report(seen: Observation, findings: Sequence[Finding]) -> Json:
    holders = Holders(seen.databases)
    groups, own_groups = threads_of(seen, findings)
    troubled = {(one.link, one.subject) for one in findings if one.severity != "info"}

    def table(link: Link, rows: Iterable[Json]) -> list[Json]:
        """Those with a finding come first, so that they are in view, and stay when an incident is trimmed."""
        return sorted(rows, key=lambda row: (link, row["name"]) not in troubled)

    return {
        "verdict": verdict(findings),
        "findings": list(map(_finding, findings, own_groups)),
        "window_seconds": seen.at - seen.readings[0].at,
        "databases_age_seconds": max(seen.at - seen.databases.at, 0),
        "listeners": table("listener", map(_listener, seen.listeners)),
        "broker_queues": table("broker", map(_broker_queue, seen.broker_queues)),
        "operations": table("operation", map(_operation, seen.operations)),
        "executors": table("executor", map(_executor, seen.executors)),
        "connection_pools": table("connection_pool", map(_connection_pool, seen.connection_pools)),
        "event_loops": table("event_loop", map(_event_loop, seen.event_loops)),
        "processes": _processes(seen),
        "databases": table(
            "database", (_database(db, holders.by_target[db.target]) for db in seen.databases.snapshots)
        ),
        "oldest_checkouts": list(_oldest_checkouts(seen, holders)),
        "repeated_keys": _repeated_keys(seen),
        "threads": groups,
        "threads_age_seconds": max(seen.at - seen.samples[-1].at, 0) if seen.samples else None,
    }


def _finding(finding: Finding, threads: Sequence[str]) -> Json:
    shown = {name: value for name, value in vars(finding).items() if name not in _FOR_JOINING}
    return {**shown, "steps": list(map(vars, finding.steps)), "threads": threads, "runbook": runbook_of(finding)}


def _quantile(name: str, durations: Histogram, ratio: float) -> Json:
    """The bucket is all that is known, and the last has no upper edge. The figure is interpolated within it."""
    bucket = bucket_of(durations, ratio)
    edges = bucket and {"above": bucket[0], "at_most": None if isinf(bucket[1]) else bucket[1]}
    return {f"{name}_seconds": quantile(durations, ratio), f"{name}_bucket": edges}


def _oldest_queued(trend: Trend[ListenerSnapshot] | Trend[BrokerQueueSnapshot]) -> float | None:
    is_known = trend.now.queued == 0 or trend.now.oldest_queued_at is not None
    return trend.age(trend.now.oldest_queued_at) if is_known else None


def _listener(trend: Trend[ListenerSnapshot]) -> Json:
    return {
        "name": trend.now.name,
        "queue_size": trend.now.queued,
        "queue_capacity": trend.now.capacity,
        "oldest_queued_seconds": _oldest_queued(trend),
        "executor": trend.now.executor,
    }


def _broker_queue(trend: Trend[BrokerQueueSnapshot]) -> Json:
    return {
        "name": trend.now.name,
        "queue_size": trend.now.queued,
        "oldest_queued_seconds": _oldest_queued(trend),
        "age_is_lower_bound": trend.now.age_is_lower_bound,
        "executor": trend.now.executor,
        "failure": trend.now.failure,
    }


def _error_ratio(trend: Trend[OperationSnapshot] | Trend[ExecutorSnapshot]) -> float | None:
    failed, results = failures(trend.window.outcomes(lambda one: one.finished))
    return failed / results if results else None


def _operation(trend: Trend[OperationSnapshot]) -> Json:
    durations = trend.window.durations(lambda one: one.duration)
    return {
        "name": trend.now.name,
        "per_second": trend.recent.rate(lambda one: one.duration.count),
        **_quantile("p50", durations, 0.5),
        **_quantile("p99", durations, 0.99),
        "error_ratio": _error_ratio(trend),
        "in_progress": trend.now.in_progress,
        "oldest_seconds": trend.age(trend.now.oldest_at),
    }


def _executor(trend: Trend[ExecutorSnapshot]) -> Json:
    pool, rates = trend.now, flow(trend)

    def seen(figure: float | None) -> float | None:
        return None if pool.unseen and not figure else figure

    return {
        "name": pool.name,
        "workers_busy": seen(pool.busy),
        "workers_max": pool.max_of_the_busy or pool.max_workers,
        "utilization_ratio": seen(pool.utilization),
        "queue_size": seen(pool.queued),
        "queue_capacity": pool.capacity,
        "queue_fullness_ratio": pool.queue_fullness,
        "flow": None if pool.unseen else rates and asdict(rates),
        "oldest_queued_seconds": seen(trend.age(pool.oldest_queued_at)),
        "oldest_running_seconds": seen(trend.age(pool.oldest_running_at)),
        **_quantile("run_p99", trend.window.durations(lambda one: one.run), 0.99),
        "error_ratio": _error_ratio(trend),
    }


def _connection_pool(trend: Trend[ConnectionPoolSnapshot]) -> Json:
    pool, window = trend.now, trend.window
    return {
        "name": pool.name,
        "in_use": pool.in_use,
        "max": pool.max_of_the_busy or pool.max_size,
        "utilization_ratio": pool.utilization,
        "waiters": pool.waiters,
        "oldest_waiter_seconds": trend.age(pool.oldest_waiter_at),
        "oldest_checkout_seconds": trend.age(pool.oldest_checkout_at),
        **_quantile("acquire_p99", window.durations(lambda one: one.acquire), 0.99),
        **_quantile("hold_p99", window.durations(lambda one: one.hold), 0.99),
        "timeouts": window.increase(lambda one: one.timeouts) if window.seconds else None,
    }


def _event_loop(trend: Trend[EventLoopSnapshot]) -> Json:
    return {
        "name": trend.now.name,
        **_quantile("lag_p99", trend.window.durations(lambda one: one.lag), 0.99),
        "blocked_seconds": trend.age(trend.now.blocked_since),
    }


def _processes(seen: Observation) -> Json | None:
    if not seen.process:
        return None
    now = seen.process.now
    return {
        "count": now.members,
        "cpu_cores": seen.cpu_cores,
        "resident_bytes": now.resident_bytes,
        "threads": now.threads,
    }


def _database(db: DatabaseSnapshot, holders: Mapping[int, Holder]) -> Json:
    nodes = walk(lock_tree(db))
    return {
        "name": db.target,
        "down": db.down and asdict(db.down),
        "version": db.version,
        "connections": db.connections,
        "connections_max": db.connections_max,
        "lock_waiters": dict(db.locks.waiters),
        "oldest_transaction_seconds": db.oldest_transaction_seconds,
        "oldest_idle_transaction_seconds": db.oldest_idle_transaction_seconds,
        "slow_queries_running": db.slow_queries_running,
        "task_tables": [{"table": one.table, **asdict(status)} for one in db.task_tables for status in one.statuses],
        "lock_tree": [_lock_node(depth, node, holders) for depth, node in islice(nodes, MAX_TREE_NODES)],
        "lock_tree_omitted": sum(1 for _ in nodes),
    }


def _lock_node(depth: int, node: Node, holders: Mapping[int, Holder]) -> Json:
    session, wait = node.session, node.wait
    holder = holders.get(session.id) if session else None
    return {
        "depth": depth,
        "sessions": len(node.ids),
        "id": node.ids[0] if len(node.ids) == 1 else None,
        "held_up": node.held_up,
        "waits_for": wait and {"kind": wait.kind, "table": table_name(wait.schema, wait.table)},
        "user": session and session.user,
        "program": session and session.program,
        "host": session and session.host,
        "is_backup": session and session.is_backup,
        "rows_changed": session and session.rows_changed,
        "state": session and session.state,
        "seconds": session and session.seconds,
        "statement": session and session.statement,
        "pool": holder and holder.pool.name,
        "site": holder and holder.checkout.site,
    }


def _oldest_checkouts(seen: Observation, holders: Holders) -> Iterator[Json]:
    matched = {one.checkout: one for of_pool in holders.by_pool.values() for one in of_pool}
    stacks = {one.key: one for sample in seen.samples[-1:] for one in sample.stacks}
    everything = ((pool, checkout) for pool in seen.connection_pools for checkout in pool.now.checkouts)
    for pool, checkout in nsmallest(MAX_LISTED, everything, key=lambda pair: pair[1].since):
        holder, stack = matched.get(checkout), stacks.get(checkout.holder)
        # A checkout knows only its request. Any other operation is its holder's, if that began before it.
        doing = stack.operation if stack and stack.since and stack.since <= checkout.since else ""
        yield {
            "pool": pool.now.name,
            "seconds": pool.age(checkout.since),
            "site": checkout.site,
            "operation": checkout.operation or doing,
            "holder_has_ended": checkout.holder_has_ended,
            "session_id": checkout.session and checkout.session.id,
            "database": holder and holder.db.target,
            "state": holder and holder.session and holder.session.state,
        }


def _repeated_keys(seen: Observation) -> list[Json]:
    keys = ((runs, one.now.name, key) for one in seen.operations for key, runs in one.now.repeats.items() if runs > 1)
    return [{"operation": name, "key": key, "runs": runs} for runs, name, key in nlargest(MAX_LISTED, keys)]
