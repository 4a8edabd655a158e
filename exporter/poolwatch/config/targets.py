"""Targets, from what the user typed. No error quotes a URL."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from poolwatch.databases.credentials import read_password
from poolwatch.databases.engine import ENGINES_BY_SCHEME, default_name
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError
from poolwatch.model.labels import MAX_NAME_LENGTH

MAX_TARGETS = 1000
# An option file is the mysql client's, so with no URL beside it, it stands for this one.
OPTION_FILE_URL = "mysql://"


def parse_db(
    text: str, *, defaults_file: Path | None = None, password_file: Path | None = None, password_env: str | None = None
) -> Target:
    """Read `[NAME=]URL`."""
    name, url = "", text.strip()
    if "://" in url and "=" in url.partition("://")[0]:
        name, _, url = url.partition("=")
        if not name:
            raise ConfigError("the name before the = is empty; write NAME=URL, or the URL alone")
    files = defaults_file if reads_option_files(url) else None
    return checked(Target(name, engine_of(url), url, files, password_file, password_env))


def engine_of(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme.lower() not in ENGINES_BY_SCHEME:
        raise ConfigError(f"a database URL starts with one of {', '.join(f'{one}://' for one in ENGINES_BY_SCHEME)}")
    return ENGINES_BY_SCHEME[scheme.lower()]


def reads_option_files(url: str) -> bool:
    return engine_of(url) == engine_of(OPTION_FILE_URL)


def checked(target: Target) -> Target:
    """The target with its name filled in, once its URL and files have proved readable."""
    if target.password_file and target.password_env:
        raise ConfigError("take the password from a file or from an environment variable, not both")
    if target.engine == "pgbouncer" and (target.core_tables or target.task_tables):
        raise ConfigError("a pooler has no tables; list core_tables and task_tables under the server's own target")
    read_password(target)
    address = default_name(target)
    name = target.name or address
    if len(name) > MAX_NAME_LENGTH or not name.isprintable() or name != name.strip():
        raise ConfigError(f"a target's name is at most {MAX_NAME_LENGTH} printable characters, with no blanks around")
    return replace(target, name=name)


def distinct(targets: Iterable[Target]) -> list[Target]:
    targets = list(targets)
    if len(targets) > MAX_TARGETS:
        raise ConfigError(f"one process watches at most {MAX_TARGETS} targets; split these {len(targets)} among more")
    for name, count in Counter(target.name for target in targets).items():
        if count > 1:
            raise ConfigError(f"{count} targets are named {name!r}; give each a name of its own")
    return targets
