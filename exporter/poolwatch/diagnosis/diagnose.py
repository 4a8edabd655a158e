"""Follows the chain from the database up, so that each link knows whether the one below explains it."""

from poolwatch.diagnosis.blind_spots import application_blind_spots, database_blind_spots
from poolwatch.diagnosis.connection_pools import pool_finding
from poolwatch.diagnosis.databases import database_findings, down_finding
from poolwatch.diagnosis.executors import executor_findings
from poolwatch.diagnosis.findings import Finding, most_causal_first
from poolwatch.diagnosis.holders import Holders
from poolwatch.diagnosis.locks import lock_findings
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.operations import blocked_loop, failing_tasks, operation_findings


def diagnose(seen: Observation) -> list[Finding]:
    holders = Holders(seen.databases)
    found: list[Finding] = []
    locked = set()
    for db in seen.databases.snapshots:
        if db.down:
            found.append(down_finding(db.target, db.down))
            continue
        if pile_ups := list(lock_findings(seen, db, holders.by_target[db.target])):
            locked.add(db.target)
        found += (*pile_ups, *database_findings(db, locked=bool(pile_ups)), *database_blind_spots(db))

    pools = list(filter(None, (pool_finding(seen, pool, holders, locked) for pool in seen.connection_pools)))
    short = {finding.subject for finding in pools if finding.role != "risk"}
    found += pools
    found += filter(None, map(blocked_loop, seen.event_loops))
    for executor in seen.executors:
        found += executor_findings(seen, executor, short)
    found += filter(None, map(failing_tasks, seen.executors))
    for operation in seen.operations:
        found += operation_findings(seen, operation)
    found += application_blind_spots(seen)
    return most_causal_first(found)
