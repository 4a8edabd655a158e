"""A server to watch, as the user described it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class TaskTable:
    schema: str
    table: str
    status_column: str
    time_column: str
    pending: tuple[str, ...] = ()
    working: tuple[str, ...] = ()
    interval_seconds: float = 30.0
    time_zone: str = ""  # Of a time column that carries none. Empty means the server's.

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.table}"


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    engine: str  # The folder under databases/ that reads it.
    url: str = field(default="", repr=False)  # It may hold a password.
    defaults_file: Path | None = None
    password_file: Path | None = None
    password_env: str | None = None
    slow_query_seconds: float = 10.0
    core_tables: tuple[tuple[str, str], ...] = ()  # Schema and table.
    task_tables: tuple[TaskTable, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()  # For Prometheus to attach, through /sd.
