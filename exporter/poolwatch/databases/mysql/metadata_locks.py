"""Metadata, global and user locks, from performance_schema."""

from collections import defaultdict

from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.lock_modes import Key, Queue, waits_at
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import grouping_query, read_groups
from poolwatch.model.database import PREPARED, LockWait

_KEYS = ("m.OBJECT_TYPE", "m.OBJECT_SCHEMA", "m.OBJECT_NAME", "LOCK_TYPE", "LOCK_STATUS")
_PLAIN = grouping_query(_KEYS, ["OWNER_THREAD_ID"], "performance_schema.metadata_locks m")
# XA PREPARE takes a transaction away from its session, yet its locks still name that session, which may have left
# or gone on to other work. They are the ones that predate both its transaction and its statement.
_WITH_PREPARED = grouping_query(
    _KEYS,
    [
        """IF(LOCK_STATUS = 'GRANTED' AND LOCK_DURATION = 'TRANSACTION' AND LOCK_TYPE IN ('SHARED_READ', 'SHARED_WRITE')
        AND (OWNER_EVENT_ID >= t.EVENT_ID OR OWNER_EVENT_ID >= s.EVENT_ID) IS NOT TRUE, 0, OWNER_THREAD_ID)"""
    ],
    """performance_schema.metadata_locks m
    LEFT JOIN performance_schema.events_transactions_current t
        ON t.THREAD_ID = OWNER_THREAD_ID AND t.STATE = 'ACTIVE' AND NOT t.XA_STATE <=> 'PREPARED'
    LEFT JOIN performance_schema.events_statements_current s
        ON s.THREAD_ID = OWNER_THREAD_ID AND s.END_EVENT_ID IS NULL AND s.NESTING_EVENT_LEVEL = 0""",
)


def read_metadata_waits(connection: Connection, summary: SessionSummary, *, prepared: int | None) -> list[LockWait]:
    """`prepared` is how many prepared transactions there are. If that is unknown, nobody is blamed for their locks."""
    session_of = {**summary.id_of_thread, 0: PREPARED} if prepared else summary.id_of_thread
    queues: dict[Key, Queue] = defaultdict(Queue)
    for key, threads in read_groups(connection, _PLAIN if prepared == 0 else _WITH_PREPARED):
        object_type, schema, name, mode, status = key
        queue = queues[object_type, schema, name]
        # An unknown owner is a background thread, or has connected since the summary.
        sessions = [session_of[thread] for thread in threads if thread in session_of]
        if status in ("GRANTED", "PENDING"):
            (queue.held if status == "GRANTED" else queue.wanted).setdefault(mode, []).extend(sessions)
    return list(waits_at(queues))
