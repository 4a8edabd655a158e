import pytest

from poolwatch.databases.lock_graph import locks_from
from poolwatch.diagnosis.lock_tree import remedies
from poolwatch.model.database import DatabaseSnapshot, Dialect, LockWait, Session

WORDS = Dialect("engine", "STOP <id>", "END <id>", "LIST", "UNDO")


@pytest.mark.parametrize(("system", "advised"), [(None, ["STOP 2", "END 1"]), (1, ["STOP 2"]), (2, ["END 1"])])
def test_replication_is_never_cancelled_or_ended_whether_it_holds_or_waits(system, advised):
    sessions = {
        1: Session(1, "app", "idle_in_transaction", system=system == 1),
        2: Session(2, "app", "waiting", kind="ddl", system=system == 2),
    }
    waits = [LockWait("metadata", "s", "t", (2,), 9.0, (1,)), LockWait("metadata", "s", "t", (3,), 8.0, (2,))]
    db = DatabaseSnapshot("db", dialect=WORDS, sessions=sessions, locks=locks_from(waits, ["metadata"]))
    assert [remedy.statement for remedy in remedies(db)] == advised
