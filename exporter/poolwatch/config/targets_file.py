"""The file that --config.file names."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, structs

from poolwatch.config.targets import MAX_TARGETS, OPTION_FILE_URL, checked, engine_of, reads_option_files
from poolwatch.config.yaml_file import Section, load
from poolwatch.databases.target import Target, TaskTable
from poolwatch.errors import ConfigError

_Text = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
_Statuses = Annotated[tuple[str, ...], Meta(max_length=50)]


class _TaskTable(Section, frozen=True):
    table: _Text
    status_column: _Text
    time_column: _Text
    pending: _Statuses = ()
    working: _Statuses = ()
    interval_seconds: Annotated[float, Meta(ge=1, le=86400)] = 30.0
    time_zone: str = ""


class _Target(Section, frozen=True):
    name: str = ""
    url: _Text | None = None
    defaults_file: _Text | None = None
    password_file: _Text | None = None
    password_env: _Text | None = None
    slow_query_seconds: Annotated[float, Meta(gt=0, le=86400)] = 10.0
    core_tables: Annotated[tuple[_Text, ...], Meta(max_length=100)] = ()
    task_tables: Annotated[tuple[_TaskTable, ...], Meta(max_length=20)] = ()
    labels: Annotated[dict[str, str], Meta(max_length=20)] = {}  # noqa: RUF012


class _File(Section, frozen=True):
    targets: Annotated[tuple[_Target, ...], Meta(max_length=MAX_TARGETS)]


def read_targets(path: Path, defaults_file: Path | None = None) -> list[Target]:
    """`defaults_file` serves each target that can use one and names none."""
    targets = []
    for index, entry in enumerate(load(path, _File).targets):
        try:
            targets.append(checked(_target(entry, path.parent, defaults_file)))
        except ConfigError as error:
            raise ConfigError(f"{path}: targets[{index}]: {error}") from None
    return targets


def _target(entry: _Target, folder: Path, shared_defaults: Path | None) -> Target:
    def beside(name: str | None) -> Path | None:
        return (folder / os.path.expanduser(name)).absolute() if name else None

    if not (entry.url or entry.defaults_file):
        raise ConfigError("it needs a url or a defaults_file")
    url = entry.url or OPTION_FILE_URL
    if entry.defaults_file and not reads_option_files(url):
        raise ConfigError("defaults_file is the mysql client's option file, and this url is another engine's")
    for label in entry.labels:
        if not re.fullmatch(r"(?!__|target$)[a-zA-Z_]\w*", label, re.ASCII):
            raise ConfigError(f"labels: {label!r} is not allowed; use letters, digits and _, but not `target` or __…")
    task_tables = tuple(map(_task_table, entry.task_tables))
    if len({table.name for table in task_tables}) < len(task_tables):
        raise ConfigError("task_tables: a table is listed twice")
    return Target(
        name=entry.name,
        engine=engine_of(url),
        url=url,
        defaults_file=beside(entry.defaults_file) or (shared_defaults if reads_option_files(url) else None),
        password_file=beside(entry.password_file),
        password_env=entry.password_env,
        slow_query_seconds=entry.slow_query_seconds,
        core_tables=tuple(dict.fromkeys(_schema_and_table(name, "core_tables") for name in entry.core_tables)),
        task_tables=task_tables,
        labels=tuple(entry.labels.items()),
    )


def _task_table(entry: _TaskTable) -> TaskTable:
    statuses = entry.pending + entry.working
    if not statuses or len(set(statuses)) < len(statuses):
        raise ConfigError(f"task_tables: {entry.table!r} needs statuses under pending or working, each listed once")
    schema, table = _schema_and_table(entry.table, "task_tables")
    return TaskTable(**{**structs.asdict(entry), "schema": schema, "table": table})


def _schema_and_table(name: str, key: str) -> tuple[str, str]:
    schema, _, table = name.partition(".")
    if not (schema and table):
        raise ConfigError(f"{key}: write {name!r} as SCHEMA.TABLE")
    return schema, table
