"""The database's side of the match between a lock's root and the application's connection that holds it."""

from poolwatch.metrics.database_series import root_ids
from poolwatch.metrics.metric import Metric, Reading, Subject
from poolwatch.metrics.servers import server_label
from poolwatch.model.database import PREPARED, DatabaseSnapshot


def _by_server(db: DatabaseSnapshot) -> Reading:
    return {
        (server_label(address), *labels): root
        for labels, root in root_ids(db).items()
        if root != PREPARED
        for address in sorted(db.addresses)
    }


ROOT_SESSIONS: Subject[DatabaseSnapshot] = Subject(
    title="Root blockers, by server",
    prefix="poolwatch_db_",
    label="target",
    label_value=lambda db: db.target,
    is_live=lambda db: True,
    metrics=(
        Metric(
            "root_blocker_server_session_id",
            "gauge",
            "The oldest root's session id, under a hash of each of the server's addresses. Never sum it.",
            _by_server,
            ("server", "kind", "schema", "table", "user", "state"),
        ),
    ),
)
