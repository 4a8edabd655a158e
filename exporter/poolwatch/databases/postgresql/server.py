"""The server's limits and counters, and what this account may see and do."""

from dataclasses import dataclass

from poolwatch.databases.postgresql.connection import THROUGH_POOLER, Connection
from poolwatch.model.database import ServerRole, Source

# reserved_connections came with version 16. The view pg_stat_database would compute 30 figures to give this one.
_SERVER = """
SELECT quote_ident(current_user), pg_has_role('pg_read_all_stats', 'USAGE'), current_setting('track_counts')::bool,
    current_setting('track_activities')::bool,
    current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0),
    pg_is_in_recovery(), current_setting('default_transaction_read_only')::bool,
    array_agg(oid), array_agg(pg_stat_get_db_deadlocks(oid)), pg_backend_pid()
FROM pg_database
"""
# The monitor's own role or connection may well be set to read only, which says nothing of the server.
_SET_FOR_ALL = """SELECT source NOT IN ('user', 'database user', 'client', 'session') FROM pg_settings
    WHERE name = 'default_transaction_read_only'"""
_RIGHT_TO_CANCEL = "SELECT quote_ident(current_user), pg_has_role('pg_signal_backend', 'USAGE')"


@dataclass(frozen=True, slots=True)
class Server:
    role: str  # Quoted.
    reads_all_stats: bool
    tracks_activities: bool
    connections_max: int  # What ordinary roles may use.
    deadlocks: int | None
    server_role: ServerRole
    read_only: bool
    is_direct: bool  # A pooler makes up a process id for each client.

    def sources(self, *, tracks_everyone: bool) -> tuple[Source, ...]:
        grant = f"GRANT pg_read_all_stats TO {self.role};"
        tracking = _turn_on("track_activities") + "\n-- Also reset it for any role or database that turns it off."
        return (
            _source("sessions", "other roles' sessions and transactions", self.reads_all_stats, grant),
            _source("activity", "what each session is doing", self.tracks_activities and tracks_everyone, tracking),
            _source("deadlocks", "the count of deadlocks", self.deadlocks is not None, _turn_on("track_counts")),
            _source(
                "direct", "the server while a pooler in front of it is full", self.is_direct, f"-- {THROUGH_POOLER}"
            ),
        )


class DeadlockCounter:
    """The server counts by database, so a plain sum would fall when one is dropped, and read as a restart."""

    def __init__(self) -> None:
        self._last: dict[int, int] = {}
        self._total = 0

    def total(self, counts: dict[int, int]) -> int:
        for database, count in counts.items():
            before = self._last.get(database, 0)
            self._total += count - before if count >= before else count
        self._last = counts
        return self._total


def read_server(connection: Connection, counter: DeadlockCounter) -> Server:
    ((role, reads_all, counts, tracks, limit, standby, read_only, databases, deadlocks, pid),) = connection.query(
        _SERVER
    )
    total = counter.total(dict(zip(databases, deadlocks, strict=True)))
    read_only = standby or (read_only and connection.query(_SET_FOR_ALL)[0][0])
    server_role: ServerRole = "replica" if standby else "primary"
    is_direct = pid == connection.session_id
    return Server(role, reads_all, tracks, limit, total if counts else None, server_role, read_only, is_direct)


def _source(name: str, shows: str, available: bool, fix: str) -> Source:
    return Source(name, shows, available, "" if available else fix)


def _turn_on(setting: str) -> str:
    return f"ALTER SYSTEM SET {setting} = on; SELECT pg_reload_conf();"


def right_to_cancel(connection: Connection) -> Source:
    ((role, granted),) = connection.query(_RIGHT_TO_CANCEL)
    return _source("cancel", "cancelling other roles' statements", granted, f"GRANT pg_signal_backend TO {role};")
