"""What this account can see on this server, found by trying. A blind spot often looks like an empty result."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.addresses import server_addresses
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.values import quoted
from poolwatch.model.database import Dialect, Source

_VARIABLES = """SHOW GLOBAL VARIABLES WHERE Variable_name IN (
    'version', 'performance_schema', 'performance_schema_max_metadata_locks', 'performance_schema_max_table_handles',
    'thread_handling', 'hostname', 'port', 'socket', 'admin_port', 'extra_port', 'bind_address', 'skip_networking',
    'slow_query_log', 'basedir', 'lower_case_table_names')"""
_MDL = "wait/lock/metadata/sql/mdl"
_NESTED = "statement/sp/stmt"
_SWITCHED_ON = f"""
    SELECT NAME FROM performance_schema.setup_consumers WHERE ENABLED = 'YES' UNION ALL
    SELECT NAME FROM performance_schema.setup_instruments WHERE ENABLED = 'YES' AND (NAME IN
        ('{_MDL}', 'wait/lock/table/sql/handler', 'error', '{_NESTED}')
        OR NAME = 'transaction' AND TIMED = 'YES')"""
_LOG_SLOW = "SET GLOBAL slow_query_log = ON;"
_MAY_CANCEL = re.compile(r"GRANT [\w, ]*\b(?:ALL PRIVILEGES|SUPER|CONNECTION[_ ]ADMIN)\b[\w, ]* ON \*\.\* ")
_MAY_CALL_RDS = re.compile(
    r"GRANT [\w, ]*\bEXECUTE\b[\w, ]* ON (?:\*\.\*|`mysql`\.\*|PROCEDURE `mysql`\.`rds_kill_query`) "
)
# Denied, or no such table, column or engine. Any other failure says nothing about what can be seen.
_ABSENT_CODES = (1044, 1054, 1109, 1142, 1143, 1146, 1227, 1286)

MYSQL = Dialect("mysql", "KILL QUERY <id>", "KILL <id>", "XA RECOVER", "XA ROLLBACK '<xid>'")
RDS_BASEDIR = "/rdsdbbin/"  # Aurora's too.


@dataclass(frozen=True, slots=True)
class Capabilities:
    variables: Mapping[str, str]
    dialect: Dialect
    addresses: frozenset[str]
    sources: tuple[Source, ...]
    process: bool  # The privilege, which opens the process list and InnoDB's tables.
    threads: bool  # performance_schema's cheaper process list.
    metadata_locks: Literal["instrument", "plugin"] | None
    row_locks: Literal["data_lock_waits", "innodb_lock_waits"] | None
    table_handles: bool
    transaction_events: bool
    statement_events: bool
    stored_programs: bool  # Whether it shows that one runs a statement.
    connect_attributes: bool
    lock_errors: Literal["error_summary", "innodb_metrics"] | None
    has_primary: bool  # Whether it is set up to replicate, even if that is stopped.

    @property
    def long_row_queues(self) -> bool:
        """Whether it lists transactions, and finds one's blockers, at no cost to writers however many wait."""
        version = tuple(map(int, re.findall(r"\d+", self.variables["version"])[:3]))
        return self.row_locks == "data_lock_waits" and version >= (8, 4, 2)


def is_mariadb(variables: Mapping[str, str]) -> bool:
    """Decides only names and advice, never what is read."""
    return "mariadb" in variables["version"].lower()


def _dialect(variables: Mapping[str, str]) -> Dialect:
    dialect = replace(MYSQL, engine="mariadb") if is_mariadb(variables) else MYSQL
    if variables["basedir"].startswith(RDS_BASEDIR):  # There, even the master user may lack the right to KILL.
        return replace(dialect, cancel="CALL mysql.rds_kill_query(<id>)", terminate="CALL mysql.rds_kill(<id>)")
    return dialect


def counts_slow_queries(variables: Mapping[str, str]) -> bool:
    """MySQL 5.7 counts only those that it logs. To probe for that would add to the very counter."""
    return variables.get("slow_query_log") == "ON" or not variables["version"].startswith("5.")


def probe(connection: Connection) -> Capabilities:
    def attempt(sql: str) -> Sequence[tuple[Any, ...]] | None:
        try:
            return connection.query(sql)
        except QueryError as error:
            if error.code not in _ABSENT_CODES:
                raise
            return None

    def readable(table: str) -> bool:
        return attempt(f"SELECT 1 FROM {table} LIMIT 0") is not None  # With no row wanted, the table is not filled.

    variables = dict(connection.query(_VARIABLES))
    metrics = attempt("SELECT * FROM information_schema.INNODB_METRICS WHERE NAME = 'lock_deadlocks'")
    process = metrics is not None
    schema_on = variables.get("performance_schema") == "ON"
    switches = attempt(_SWITCHED_ON)
    on = {name for (name,) in switches or () if schema_on}
    if "global_instrumentation" not in on:
        on.clear()

    def recorded(table: str, *needs: str) -> bool:
        sized = variables.get(f"performance_schema_max_{table}") != "0"
        return on.issuperset(needs) and sized and readable(f"performance_schema.{table}")

    lost = connection.query("SHOW GLOBAL STATUS LIKE 'Performance_schema_thread_instances_lost'")
    threads = schema_on and not any(int(count) for _, count in lost) and readable("performance_schema.threads")
    per_thread = threads and "thread_instrumentation" in on

    metadata_locks: Literal["instrument", "plugin"] | None = None
    if per_thread and recorded("metadata_locks", _MDL):
        metadata_locks = "instrument"
    elif process and readable("information_schema.METADATA_LOCK_INFO"):
        metadata_locks = "plugin"
    row_locks: Literal["data_lock_waits", "innodb_lock_waits"] | None = None
    if process and schema_on and readable("performance_schema.data_lock_waits"):
        row_locks = "data_lock_waits"
    elif process and readable("information_schema.INNODB_LOCK_WAITS"):
        row_locks = "innodb_lock_waits"
    lock_errors: Literal["error_summary", "innodb_metrics"] | None = None
    if recorded("events_errors_summary_global_by_error", "error"):
        lock_errors = "error_summary"
    elif metrics and metrics[0][-3] in ("enabled", 1):  # The column is STATUS on MySQL, and ENABLED on MariaDB.
        lock_errors = "innodb_metrics"
    table_handles = per_thread and recorded("table_handles", "wait/lock/table/sql/handler")
    transactions = per_thread and recorded("events_transactions_current", "transaction", "events_transactions_current")
    statements = per_thread and recorded("events_statements_current", "events_statements_current")
    stored_programs = statements and _NESTED in on

    fixes = _Fixes(_account(connection), process, switches is not None, schema_on)
    if is_mariadb(variables):
        for_metadata = [*fixes.process(), "INSTALL SONAME 'metadata_lock_info';"]
    else:
        for_metadata = fixes.instrument(_MDL, "metadata_locks")
    for_rows = fixes.process() + ([] if readable("information_schema.INNODB_LOCK_WAITS") else fixes.schema())
    for_errors = fixes.process() or ["SET GLOBAL innodb_monitor_enable = 'module_lock';"]
    sources = (
        _source("sessions", "other users' sessions, and how many wait for locks", threads or process, fixes.process()),
        _source(
            "metadata_locks", "the table and root of metadata, global and user locks", metadata_locks, for_metadata
        ),
        _source("row_locks", "the table, age and root of row-lock waits", row_locks, for_rows),
        _source(
            "open_tables",
            "the table and root of flush waits and MyISAM-style table locks",
            table_handles,
            fixes.instrument("wait/lock/table/sql/handler", "table_handles"),
        ),
        _source("transactions", "open and idle transactions", process or transactions, fixes.process()),
        _source(
            "stored_programs",
            "whether a stored program runs a statement, without which no cancel is known to be harmless",
            stored_programs,
            fixes.statement_events(),
        ),
        _source("lock_errors", "deadlocks and lock-wait timeouts", lock_errors, for_errors),
        _source("slow_queries", "the server's count of slow queries", counts_slow_queries(variables), [_LOG_SLOW]),
    )
    return Capabilities(
        variables,
        _dialect(variables),
        server_addresses(connection.peer_address, variables),
        sources,
        process,
        threads,
        metadata_locks,
        row_locks,
        table_handles,
        transactions,
        statements,
        stored_programs,
        schema_on and readable("performance_schema.session_connect_attrs"),
        lock_errors,
        bool(attempt("SELECT 1 FROM performance_schema.replication_connection_configuration")),
    )


def right_to_cancel(connection: Connection) -> Source:
    variables, account = dict(connection.query(_VARIABLES)), _account(connection)
    allowed = _is_granted(connection, _MAY_CANCEL)
    # The narrower privilege came with the admin port on MySQL.
    privilege = "CONNECTION_ADMIN" if "admin_port" in variables else "SUPER"
    fix = f"GRANT {'CONNECTION ADMIN' if is_mariadb(variables) else privilege} ON *.* TO {account};"
    if _dialect(variables).cancel != MYSQL.cancel:
        allowed = allowed or _is_granted(connection, _MAY_CALL_RDS)
        fix = f"GRANT EXECUTE ON PROCEDURE mysql.rds_kill_query TO {account};"
    return _source("cancel", "cancelling other users' statements", allowed, [fix])


def cancel_statement(connection: Connection, dialect: Dialect) -> str:
    """Plain KILL QUERY, unless this account can cancel only through the service's procedure."""
    return MYSQL.cancel if dialect.cancel == MYSQL.cancel or _is_granted(connection, _MAY_CANCEL) else dialect.cancel


def _is_granted(connection: Connection, pattern: re.Pattern[str]) -> bool:
    return any(pattern.match(grant) for (grant,) in connection.query("SHOW GRANTS"))


def _account(connection: Connection) -> str:
    user, _, host = connection.query("SELECT CURRENT_USER()")[0][0].rpartition("@")
    return f"{quoted(user)}@{quoted(host)}"


def _source(name: str, shows: str, available: object, steps: list[str]) -> Source:
    return Source(name, shows, bool(available), "" if available else "\n".join(steps))


@dataclass(frozen=True, slots=True)
class _Fixes:
    """Each step is a statement, or an SQL comment that names a setting, so that all can be pasted into a client."""

    account: str
    has_process: bool
    may_read_schema: bool
    schema_on: bool

    def process(self) -> list[str]:
        return [] if self.has_process else [f"GRANT PROCESS ON *.* TO {self.account};"]

    def schema(self) -> list[str]:
        steps = [] if self.may_read_schema else [f"GRANT SELECT ON performance_schema.* TO {self.account};"]
        return steps if self.schema_on else [*steps, "-- Set performance_schema=ON under [mysqld], and restart."]

    def statement_events(self) -> list[str]:
        keep = "-- Set performance_schema_consumer_events_statements_current=ON under [mysqld], for the next restart."
        if steps := self.schema():
            return [*steps, keep]
        return [
            "UPDATE performance_schema.setup_instruments SET ENABLED = 'YES' WHERE NAME LIKE 'statement/%';",
            "UPDATE performance_schema.setup_consumers SET ENABLED = 'YES'"
            " WHERE NAME LIKE '%_instrumentation' OR NAME = 'events_statements_current';",
            keep,
        ]

    def instrument(self, name: str, table: str) -> list[str]:
        return self.schema() or [
            f"UPDATE performance_schema.setup_instruments SET ENABLED = 'YES' WHERE NAME = '{name}';",
            "UPDATE performance_schema.setup_consumers SET ENABLED = 'YES' WHERE NAME LIKE '%_instrumentation';",
            f"-- That misses locks already held. To keep it, set performance_schema_instrument='{name}=ON'",
            f"-- under [mysqld], with no limit on performance_schema_max_{table} or _max_thread_instances.",
        ]
