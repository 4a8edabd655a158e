"""The sessions that would go on if a DDL statement were cancelled. Pure."""

from poolwatch.databases.statements import Table, tables_in
from poolwatch.model.database import DatabaseSnapshot, LockWait, Session

CLOCK_STEP_SECONDS = 1  # MySQL gives ages in whole seconds.


def held_up_by(ddl: Session, db: DatabaseSnapshot) -> set[int]:
    """Directly or not. One that something else also blocks is left out, unless that is just another waiting DDL."""
    held = {ddl.id} | _presumed(ddl, db)
    queued_ddl = {one.id for one in db.sessions.values() if one.kind == "ddl" and one.state == "waiting"}
    pending = [wait for wait in db.locks.waits if wait.blockers]
    while freed := [wait for wait in pending if _is_behind(wait, held, queued_ddl)]:
        held.update(*(wait.sessions for wait in freed))
        pending = [wait for wait in pending if not held.issuperset(wait.sessions)]
    return held - {ddl.id}


def _is_behind(wait: LockWait, held: set[int], queued_ddl: set[int]) -> bool:
    return not held.isdisjoint(wait.blockers) and all(one in held or one in queued_ddl for one in wait.blockers)


def _presumed(ddl: Session, db: DatabaseSnapshot) -> set[int]:
    """Where the server names no blockers: those that wait for the DDL's table, if nothing else explains that."""
    if not ddl.table[1] or ddl.seconds is None:
        return set()
    waiters = [
        session
        for wait in db.locks.waits
        if wait.kind == "metadata" and not wait.blockers
        for session in map(db.sessions.get, wait.sessions)
        if session and session.kind != "ddl" and ddl.table in _tables_of(session, wait)
    ]
    if not waiters or any((one.seconds or 0) > ddl.seconds + CLOCK_STEP_SECONDS for one in waiters):
        return set()  # The queue is older than the DDL.
    rivals = (one for one in db.sessions.values() if one.takes_strong_lock and one.table == ddl.table)
    if ddl.state == "waiting" and any(one.state == "active" for one in rivals):
        return set()
    return {one.id for one in waiters}


def _tables_of(session: Session, wait: LockWait) -> list[Table]:
    return [(wait.schema, wait.table)] if wait.table else tables_in(session.statement, session.schema)
