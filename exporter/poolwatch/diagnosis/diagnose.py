"""Judges each link of the chain on its own evidence, and then joins causes to their symptoms."""

from collections.abc import Sequence
from dataclasses import replace

from poolwatch.diagnosis.blind_spots import application_blind_spots, database_blind_spots
from poolwatch.diagnosis.connection_pools import pool_finding
from poolwatch.diagnosis.contention import hot_row_findings, storm_findings
from poolwatch.diagnosis.crowds import Crowds
from poolwatch.diagnosis.database_use import connections_finding, own_slow_queries
from poolwatch.diagnosis.databases import database_findings, down_finding
from poolwatch.diagnosis.executors import executor_findings
from poolwatch.diagnosis.failures import failing_tasks
from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.holders import Holders
from poolwatch.diagnosis.linking import continued, linked
from poolwatch.diagnosis.locks import lock_findings
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.operations import operation_findings
from poolwatch.diagnosis.poolers import pooler_findings, through_poolers
from poolwatch.diagnosis.processes import blocked_loop, frozen_processes, stuck_threads
from poolwatch.diagnosis.queues import broker_finding, listener_finding


def diagnose(seen: Observation, earlier: Sequence[Finding] = ()) -> list[Finding]:
    """`earlier` is what the last observation gave."""
    holders, crowds = Holders(seen.databases), Crowds(seen)
    found: list[Finding | None] = []
    for db in seen.databases.snapshots:
        if db.down:
            found.append(down_finding(db.target, db.down))
            continue
        held = holders.by_target[db.target]
        queues = [
            *lock_findings(seen, db, held),
            *hot_row_findings(seen, db, held),
            *pooler_findings(seen, db, holders),
        ]
        locked = bool(queues)
        found += (*queues, *storm_findings(db, locked=locked), connections_finding(seen, db, locked=locked))
        found += own_slow_queries(seen, crowds, db, list(database_findings(db, locked=locked)), locked=locked)
        found += database_blind_spots(db)

    found += (pool_finding(seen, pool, holders, crowds) for pool in seen.connection_pools)
    found += (blocked_loop(loop, crowds) for loop in seen.event_loops)
    for executor in seen.executors:
        found += (*executor_findings(seen, executor, crowds), failing_tasks(seen, executor))
    hogs = {name for one in found if one and one.is_trouble for name in one.hogs}
    for operation in seen.operations:
        found += operation_findings(seen, operation, crowds, is_a_hog=operation.now.name in hogs)
    found += (listener_finding(seen, listener, crowds) for listener in seen.listeners)
    found += map(broker_finding, seen.broker_queues)

    if not any(one and one.is_trouble for one in found):
        found.append(stuck_threads(crowds))

    findings = [through_poolers(seen, holders, one) for one in found if one]
    frozen = frozen_processes(seen, crowds)
    # A frozen process's work cannot be asked what it waits for, and whatever else is stuck may be that.
    silent = tuple((one.link, one.subject) for one in frozen)
    findings = [
        one if one.link == "database" or one.waits_for else replace(one, because=one.because + silent)
        for one in findings
    ]
    return linked(
        [*frozen, *continued(findings, earlier), *application_blind_spots(seen, crowds, is_frozen=bool(frozen))]
    )
