"""Locks, sessions and task tables. Several exporters may watch one server, so figures never add across instances."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.layout import board
from dashboards.levels import ANY_WAITING, level, levels
from dashboards.panels import Column, Panel, graph, headline, listing
from dashboards.promql import DATABASES, GUARD, SCOPE, Query, Subject
from dashboards.visibility import blind_spots, sight

TITLE = "Database locks"
_SERVER = f"({', '.join(SCOPE)}, target)"
_LOCK_WAIT = level("MetadataLockPileUp", "db_lock_wait_seconds")


def _lacking(db: Subject, metric: str) -> str:
    """The servers that do not report this for both of the kinds of lock that every engine has."""
    metadata, row = db(metric, 'kind="metadata"'), db(metric, 'kind="row"')
    pooler = db("role", 'role="pooler"')  # It has no locks.
    return f"{db.unscraped} or ({db('up')} unless on {_SERVER} ({metadata} and on {_SERVER} {row} or {pooler}))"


def lock_waiters(db: Subject) -> Panel:
    return headline(
        "Lock waiters",
        "Sessions waiting for a lock, on the server that has most.",
        "short",
        f"max(sum without (kind) ({db('lock_waiters')}))",
        ANY_WAITING,
        blind=_lacking(db, "lock_waiters"),
    )


def root_count(db: Subject) -> Panel:
    # No series means either no root or no sight of one. It is 0 only if nothing waits.
    return headline(
        "Root blockers",
        "Sessions at the head of a chain of waits, for the server and kind of lock that has most.",
        "short",
        f"max({db('root_sessions')} or 0 * {db('up')})",
        ANY_WAITING,
        blind=f"{_lacking(db, 'lock_waiters')} or {db('lock_waiters')} > 0",
    )


def root_listing(db: Subject) -> Panel:
    # Adding 0 drops the metric's name, so that the three merge into one row.
    return listing(
        "Who is at the root",
        "Session is the oldest root's id; 0 is a prepared transaction. Ending that session rolls back its "
        "transaction, so read the first remedy. Empty is good only while Root blockers shows 0.",
        [
            Column("Waiters", f"{db('root_blocker_waiters')} + 0"),
            Column("Session", f"{db('root_blocker_session_id')} + 0"),
            Column("Roots", f"{db('root_blockers')} + 0"),
        ],
        ["target", "kind", "schema", "table", "user", "state", "instance"],
    )


def _holders(db: Subject) -> Panel:
    # The applications are other jobs than the exporter, so the variables narrow only the roots.
    held = 'count_values without () ("session", poolwatch_connection_pool_held_session_id)'
    roots = f'count_values without () ("session", {db("root_blocker_server_session_id")})'
    same = "(cluster, server, session)"
    holder = f'label_replace({held}, "holder", "$1", "instance", "(.*)") and on {same} count by {same} ({held}) == 1'
    joined = f"{roots}\n* on {same} group_left (holder, operation, site) ({holder})"
    waiters = f"ignoring (server, session, holder, operation, site) group_left () {db('root_blocker_waiters')}"
    return listing(
        "Which application holds the root",
        "The instance, operation and line of the one watched connection that has a root's session on its server. "
        "Empty where there is no sure match, as through a proxy.",
        [Column("Waiters", f"{joined}\n* {waiters}")],
        ["session", "holder", "operation", "site", "target", "schema", "table"],
    )


def _blockers(db: Subject) -> list[list[Panel]]:
    first = db("remedy_session_id", 'rank="1"')
    return [
        [
            lock_waiters(db),
            headline(
                "Oldest lock wait",
                "The longest wait under way.",
                "s",
                f"max({db('lock_oldest_wait_seconds')})",
                _LOCK_WAIT,
                blind=_lacking(db, "lock_oldest_wait_seconds"),
            ),
            root_count(db),
            blind_spots(db),
        ],
        [
            listing(
                "First remedy",
                "The cheapest way to release each pile-up, and its cost. Put the session in place of the id.",
                [Column("Session", first)],
                ["statement", "cost", "effect", "target", "kind", "schema", "table", "instance"],
            ),
            root_listing(db),
        ],
        [_holders(db)],
    ]


def _waits(db: Subject) -> list[list[Panel]]:
    return [
        [
            graph(
                "Metadata and server lock waiters",
                "Sessions behind DDL, LOCK TABLES, FLUSH or a global read lock.",
                "short",
                [db.worst(db("lock_waiters", 'kind!~"row|user"'), "", "kind")],
                level("MetadataLockPileUp", "db_lock_waiters"),
            ),
            graph(
                "Row and user lock waiters",
                "Sessions behind another transaction's rows, or a named lock.",
                "short",
                [db.worst(db("lock_waiters", 'kind=~"row|user"'), "", "kind")],
                level("RowLockPileUp", "db_row_lock_waiters"),
            ),
            graph(
                "Oldest wait by kind",
                "A pile-up alert needs both enough waiters and a wait this old.",
                "s",
                [db.worst(db("lock_oldest_wait_seconds"), "", "kind")],
                _LOCK_WAIT,
            ),
        ],
        [
            graph(
                "Waiters by table",
                "Only tables that have waiters appear.",
                "short",
                [db.worst(db("table_lock_waiters"), "", "schema", "table", "kind")],
            ),
            graph(
                "Waiters by root",
                "Who held things up, after the fact: the root's table, user and state.",
                "short",
                [db.worst(db("root_blocker_waiters"), "", "schema", "table", "user", "state")],
            ),
            graph(
                "Deadlocks and lock timeouts",
                "Waits that the server ended, per minute.",
                "short",
                [
                    db.worst(f"60 * {db.rate('deadlocks_total')}", "deadlocks"),
                    db.worst(f"60 * {db.rate('lock_wait_timeouts_total')}", "timeouts"),
                ],
                *levels("DeadlockStorm", "db_lock_errors_{}_per_minute"),
            ),
        ],
    ]


def _hot_rows(db: Subject) -> list[list[Panel]]:
    def by_table(name: str) -> list[Query]:
        return [db.worst(db(f"hot_row_{name}"), "", "schema", "table")]

    return [
        [
            graph(
                "Hot row waiters",
                "Sessions that take turns at one row. No one of them is to blame. Empty while no row is hot.",
                "short",
                by_table("waiters"),
            ),
            graph(
                "Wait for a hot row",
                "The longest wait under way.",
                "s",
                by_table("wait_seconds"),
                *levels("HotRow", "db_hot_row_{}_seconds"),
            ),
            graph("Hot row turnover", "Waiters served. Only shorter holds can raise it.", "ops", by_table("turnover")),
        ]
    ]


def _replication(db: Subject) -> list[list[Panel]]:
    return [
        [
            graph(
                "Replication blocked",
                "How long a replica's applier has waited for a session or a lock. Lag of other causes does not show.",
                "s",
                [db.worst(db("replication_blocked_seconds"))],
                *levels("ReplicationBlocked", "db_replication_{}_seconds"),
            ),
            listing(
                "Who holds up replication",
                "The root, where it is known. `poolwatch blockers` on the replica lists suspects.",
                [Column("Session", db("replication_blocker_session_id"))],
                ["target", "kind", "schema", "table", "user", "state", "instance"],
            ),
            listing(
                "Roles",
                "Read-only is 1 where a server refuses writes. Poolers are left out.",
                [Column("Read-only", f"{db('role')} * ignoring (role) group_left () {db('read_only')}")],
                ["target", "role", "instance"],
            ),
        ]
    ]


def _long_work(db: Subject) -> list[list[Panel]]:
    guard = GUARD.narrowed_by(db.variable)
    actions = f"60 * {guard.rate('actions_total')} and on {_SERVER} {guard('watching')} == 1"
    return [
        [
            graph(
                "Oldest transaction",
                "An idle transaction keeps its locks, and the next ALTER will queue behind it.",
                "s",
                [db.worst(db("oldest_idle_transaction_seconds"), "idle"), db.worst(db("oldest_transaction_seconds"))],
                level("DatabaseIdleTransaction", "db_idle_transaction_seconds"),
            ),
            graph(
                "Oldest DDL",
                "Running or waiting.",
                "s",
                [db.worst(db("oldest_ddl_seconds"))],
                level("DatabaseLongDDL", "db_ddl_seconds"),
            ),
            graph(
                "Slow queries",
                "The server counts a slow query only when it ends, so those still running are shown too.",
                "short",
                [
                    db.worst(db("slow_queries_running"), "running"),
                    db.worst(db("core_table_slow_queries_running"), "running", "schema", "table"),
                    db.worst(f"60 * {db.rate('slow_queries_total')}", "ended per minute"),
                ],
            ),
            graph(
                "Guard actions",
                "What `poolwatch guard` reported or cancelled, per minute. Empty unless it watches and is scraped.",
                "short",
                [guard.total(actions, "", "reason", "outcome")],
            ),
        ]
    ]


def _connections(db: Subject) -> list[list[Panel]]:
    return [
        [
            graph(
                "Connections in use",
                "Open connections over the server's limit.",
                "percentunit",
                [db.worst(f"{db('connections')} / ({db('connections_max')} > 0)")],
                level("DatabaseNearMaxConnections", "db_connections_ratio"),
            ),
            graph(
                "Sessions",
                "By user and state. Many that are idle in a transaction point to the application.",
                "short",
                [db.worst(db("sessions"), "", "user", "state")],
            ),
            graph(
                "Refused and aborted connections",
                "Refused because the server was full; aborted at login, or ended without closing.",
                "ops",
                [
                    db.worst(db.rate("connections_refused_total"), "refused"),
                    db.worst(db.rate("connections_aborted_total"), "aborted"),
                ],
            ),
        ]
    ]


def _task_tables(db: Subject) -> list[list[Panel]]:
    def oldest(phase: str, about: str, alert: str) -> Panel:
        ages = db.worst(db("task_table_oldest_seconds", f'phase="{phase}"'), "", "table", "status")
        return graph(f"Oldest {phase} row", about, "s", [ages], level(alert, f"task_{phase}_seconds"))

    return [
        [
            graph(
                "Task rows",
                "Empty unless a task table is configured.",
                "short",
                [db.worst(db("task_table_rows"), "", "table", "status")],
            ),
            oldest("pending", "It rises when workers are too few, or stuck.", "TaskTableBacklog"),
            oldest("working", "It rises when a worker hangs, or died holding the row.", "TaskTableStuck"),
        ]
    ]


def build() -> Dashboard:
    db = DATABASES.narrowed_by("target")
    durations = db.worst(db("collector_duration_seconds"), "", "collector")
    rows = {
        "Who is blocking, and what should be cancelled?": _blockers(db),
        "What are sessions waiting for?": _waits(db),
        "Is a row hot?": _hot_rows(db),
        "Is replication held up?": _replication(db),
        "Has anything been running too long?": _long_work(db),
        "Is the server running out of connections?": _connections(db),
        "Are task tables moving?": _task_tables(db),
        "Can poolwatch see the server?": [
            [sight(db), graph("Time to read", "How long each collector's last read took.", "s", [durations])]
        ],
    }
    return board(TITLE, "Locks, sessions and task tables.", [db], rows)
