"""What `check` and `blockers` share: one look at every target that the flags name."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from poolwatch.cli.options import targets_from
from poolwatch.databases.engine import QueryError, Reader, UnreachableError, open_reader
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError
from poolwatch.model.database import DatabaseSnapshot, Down


def look_at_each(
    options: argparse.Namespace, look: Callable[[Target, Reader], DatabaseSnapshot]
) -> list[DatabaseSnapshot]:
    targets = targets_from(options)
    if not targets:
        raise ConfigError("name a database with --db, --defaults-file or --config.file")

    def attempt(target: Target) -> DatabaseSnapshot:
        try:
            with closing(open_reader(target)) as reader:
                return look(target, reader)
        except (UnreachableError, QueryError) as error:
            reason = error.reason if isinstance(error, UnreachableError) else "error"
            return DatabaseSnapshot(target.name, Down(reason, str(error)))

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(attempt, targets))


def heading(db: DatabaseSnapshot) -> str:
    if db.down:
        return f"{db.target}: down ({db.down.reason}): {db.down.detail}"
    return f"{db.target}: {db.dialect.engine} {db.version}" if db.dialect else db.target
