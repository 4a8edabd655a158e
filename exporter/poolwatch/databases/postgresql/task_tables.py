"""Rows and ages in a user's task table, read only through an index on its status."""

import re
from collections.abc import Iterator
from math import isfinite
from time import monotonic
from typing import Any

from poolwatch.databases.engine import QueryError
from poolwatch.databases.postgresql.connection import DENIED, Connection
from poolwatch.databases.target import TaskTable
from poolwatch.model.database import TaskPhase, TaskStatus, TaskTableSample

# With row security on, a policy would hide rows silently; with it off, the read fails.
_SETTINGS = (
    "SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL row_security = off; "
)
_STATUS = "SELECT {place}, count(*), {instant}, date_part('epoch', now()) FROM {table} WHERE {status} = {value}"
_IS_NUMBER = """
SELECT typcategory = 'N' FROM pg_type WHERE oid = (SELECT pg_typeof(min({time})) FROM {table} WHERE false)
"""
_INDEX = """
SELECT indpred IS NOT NULL, pg_get_indexdef(indexrelid, 1, true)
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE (nspname, relname) = ({schema}, {index})
"""
_OFFSET = re.compile(r"[-+]\d\d?:\d\d")
_YEAR_5000 = 1e11
_EXPLANATIONS = {
    DENIED: "{error}; it takes GRANT USAGE ON SCHEMA {schema} and GRANT SELECT ({status}, {time}) ON {table}, "
    "and no row security",
    "42P01": "{error}; a task table must be in the database that the target's URL names",
    # The server's own message would quote a row's value.
    **dict.fromkeys(("42846", "22007", "22008"), "the time column is not a timestamp, a date or a Unix time"),
    "55P03": "it is locked, and poolwatch does not wait for a lock",
}


def read_task_table(connection: Connection, task: TaskTable) -> TaskTableSample:
    schema, status, time = map(connection.identifier, (task.schema, task.status_column, task.time_column))
    names = {"schema": schema, "table": f"{schema}.{connection.identifier(task.table)}", "status": status, "time": time}
    phases: dict[str, TaskPhase] = dict.fromkeys(task.pending, "pending")
    phases.update(dict.fromkeys(task.working, "working"))
    settings = _SETTINGS + _time_zone(connection, task.time_zone)
    try:
        ((is_number,),) = connection.query(_IS_NUMBER.format(**names))
        instant = f"min({time})::float8" if is_number else f"date_part('epoch', min({time})::timestamptz)"
        query = " UNION ALL ".join(
            _STATUS.format(place=place, instant=instant, value=connection.literal(value), **names)
            for place, value in enumerate(phases)
        )
        (((explained,),),) = connection.query(f"{settings}EXPLAIN (FORMAT JSON, VERBOSE) {query}")
        if not _uses_indexes(connection, explained["Plan"]):
            fix = "CREATE INDEX CONCURRENTLY ON {table} ({status}, {time});".format(**names)
            raise QueryError(f"reading it would be a full scan; add an index: {fix}")
        rows = sorted(connection.query(settings + query))
    except QueryError as error:
        if error.code in _EXPLANATIONS:
            raise QueryError(_EXPLANATIONS[str(error.code)].format(error=error, **names), error.code) from None
        raise
    statuses = (
        TaskStatus(value, phase, count, _age(oldest, now) if count else 0.0)
        for (value, phase), (_, count, oldest, now) in zip(phases.items(), rows, strict=True)
    )
    return TaskTableSample(task.name, monotonic(), tuple(statuses))


def _age(instant: float | None, now: float) -> float | None:
    if instant is None or not isfinite(instant):
        return None
    while instant > _YEAR_5000:  # Unix time in milli-, micro- or nanoseconds.
        instant /= 1000
    return max(now - instant, 0.0)


def _time_zone(connection: Connection, zone: str) -> str:
    # As plain text, an offset follows POSIX, where +09:00 is west of Greenwich.
    value = f"INTERVAL '{zone}' HOUR TO MINUTE" if _OFFSET.fullmatch(zone) else connection.literal(zone)
    return f"SET LOCAL TIME ZONE {value}; " if zone else ""


def _uses_indexes(connection: Connection, plan: dict[str, Any]) -> bool:
    """An index is walked whole unless it is partial, or the search is by its first column."""
    searches = set()
    for schema, node in _nodes(plan, ""):
        if "Index Name" in node:
            searches.add((schema, node["Index Name"], node.get("Index Cond", "")))
        elif node["Node Type"] in ("Seq Scan", "Foreign Scan", "Custom Scan", "Function Scan"):
            return False
    indexes = {
        (schema, index): connection.query(
            _INDEX.format(schema=connection.literal(schema), index=connection.literal(index))
        )
        for schema, index in {search[:2] for search in searches}
    }
    return all(
        is_partial or re.search(rf"\.{re.escape(first_column)}(?!\w)", condition)
        for schema, index, condition in searches
        for is_partial, first_column in indexes[schema, index]
    )


def _nodes(node: dict[str, Any], schema: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """A bitmap scan's index is in the schema that the node above it names."""
    schema = node.get("Schema", schema)
    yield schema, node
    for child in node.get("Plans", ()):
        yield from _nodes(child, schema)
