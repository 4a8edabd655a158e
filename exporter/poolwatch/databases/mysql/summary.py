"""Every session, in one read. They are kept in groups, so a thousand waiters cost little more than one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.values import grouping_query, read_groups
from poolwatch.model.database import LockKind
from poolwatch.model.labels import SYSTEM_USER

# A cheap superset, so that only a few statements have to be fetched and parsed.
_MAYBE_DDL = """IF(
    LEFT(CAST({0} AS BINARY), 6) NOT IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE', 'select', 'insert', 'update', 'delete')
    AND LOWER(CONVERT(LEFT({0}, 1024) USING ascii))
    REGEXP '(^|[^a-z_])(alter|create|drop|rename|truncate|optimize|repair|lock|flush|backup)[^a-z_]', 'y', '')"""
_THREADS = grouping_query(
    [
        "IF(CONNECTION_TYPE IS NULL, NAME, '')",
        "PROCESSLIST_USER",
        "PROCESSLIST_COMMAND",
        "PROCESSLIST_STATE",
        _MAYBE_DDL.format("PROCESSLIST_INFO"),
    ],
    ["PROCESSLIST_ID", "THREAD_ID", "IFNULL(PROCESSLIST_TIME, 0)"],
    "performance_schema.threads WHERE PROCESSLIST_ID IS NOT NULL",
)
_EVENT_WORKER = "thread/sql/event_worker"
# A client that is still logging in has the same command, but no statement.
_IN_EVENT = f"IF(COMMAND = 'Connect' AND INFO IS NOT NULL AND USER <> '{SYSTEM_USER}', '{_EVENT_WORKER}', '')"
_PROCESS_LIST = grouping_query(
    [_IN_EVENT, "USER", "COMMAND", "STATE", _MAYBE_DDL.format("INFO")],
    ["ID", "0", "TIME"],
    "information_schema.PROCESSLIST",
)

# A wait for a row has no state of its own: it shows as "updating", "statistics" or the like.
_KINDS_BY_STATE: dict[str, LockKind] = {
    "Waiting for global read lock": "global",
    "Waiting for commit lock": "global",
    "Waiting for backup lock": "global",
    "Waiting for table backup lock": "global",  # Percona Server's LOCK TABLES FOR BACKUP.
    "Waiting for acl cache lock": "metadata",
    "Waiting for column statistics lock": "metadata",
    "Waiting for spatial reference system lock": "metadata",
    "Waiting for table flush": "flush",
    "Waiting for table level lock": "table",
    "User lock": "user",
    "Waiting for locking service lock": "user",
}
_REPLICATION = re.compile(r"/(?:slave|replica|rpl_parallel)|applier|^Slave_")  # In a thread's name, or its command.
_SYSTEM_USERS = (SYSTEM_USER, "rdsadmin")
KINDS: tuple[LockKind, ...] = ("metadata", "global", "flush", "table", "user")


@dataclass(frozen=True, slots=True)
class Group:
    """Sessions of one user in one state."""

    user: str
    idle: bool
    system: bool
    in_event: bool
    logging_in: bool
    in_statement: bool
    waiting_for: LockKind | None
    ids: list[int]
    thread_ids: list[int]  # performance_schema's own numbering.
    seconds: list[int]


@dataclass(frozen=True)
class SessionSummary:
    groups: Sequence[Group]
    maybe_ddl: Sequence[int]
    appliers: frozenset[int]  # Replication's threads on a replica, of which the receiver waits for no lock.

    @cached_property
    def group_of(self) -> dict[int, Group]:
        found: dict[int, Group] = {}
        for group in self.groups:
            found.update(dict.fromkeys(group.ids, group))
        return found

    @cached_property
    def seconds_of(self) -> dict[int, float]:
        found: dict[int, float] = {}
        for group in self.groups:
            found.update(zip(group.ids, group.seconds, strict=True))
        return found

    @cached_property
    def id_of_thread(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for group in self.groups:
            found.update(zip(group.thread_ids, group.ids, strict=True))
        return found

    def waiting_for(self, *kinds: LockKind) -> set[int]:
        return set().union(*(group.ids for group in self.groups if group.waiting_for in kinds))

    def anyone_waits_for(self, *kinds: LockKind) -> bool:
        return any(group.waiting_for in kinds for group in self.groups)

    def may_wait_for_rows(self, *, but: int) -> int:
        busy = (group for group in self.groups if group.in_statement or not self.appliers.isdisjoint(group.ids))
        return sum(len(group.ids) - (but in group.ids) for group in busy if not group.waiting_for)

    def is_idle(self, session: int) -> bool:
        return session in self.group_of and self.group_of[session].idle

    def running_longer_than(self, limit: float) -> list[int]:
        """A standby may wait for a named lock for ever, and is no slow query."""
        found = []
        for group in (one for one in self.groups if one.in_statement and one.waiting_for != "user"):
            if min(group.seconds) >= limit:
                found += group.ids
            else:
                found += (one for one, seconds in zip(group.ids, group.seconds, strict=True) if seconds >= limit)
        return found


def awaited_in(state: str) -> LockKind | None:
    return _KINDS_BY_STATE.get(state) or ("metadata" if state.endswith(" metadata lock") else None)


def read_summary(connection: Connection, *, threads: bool) -> SessionSummary:
    groups, maybe_ddl, appliers = [], [], []
    for key, figures in read_groups(connection, _THREADS if threads else _PROCESS_LIST):
        thread_name, user, command, state, is_candidate = key
        # With no thread names, MySQL shows them as the system user connecting.
        if _REPLICATION.search(thread_name + command) or (user, command) == (SYSTEM_USER, "Connect"):
            user = SYSTEM_USER
            appliers += figures[::3]
        in_event = thread_name == _EVENT_WORKER
        command = "Query" if in_event else "Daemon" if thread_name.endswith("/event_scheduler") else command
        kind = awaited_in(state)
        if command == "Daemon" and not kind:
            continue
        system = user in _SYSTEM_USERS or command in ("Daemon", "Binlog Dump", "Binlog Dump GTID")
        if logging_in := command == "Connect" and not system and not kind:
            user = "unauthenticated user"  # Until it has logged in, the name is whatever the client sent.
        idle = command == "Sleep"
        in_statement = not system and (command in ("Query", "Execute", "Prepare", "Bulk_execute") or bool(kind))
        columns = figures[::3], figures[1::3], figures[2::3]
        groups.append(Group(user, idle, system, in_event, logging_in, in_statement, kind, *columns))
        if is_candidate and not idle:
            maybe_ddl += groups[-1].ids
    return SessionSummary(groups, maybe_ddl, frozenset(appliers))
