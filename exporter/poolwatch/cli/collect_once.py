"""What `check` and `blockers` share: one snapshot of every target that the flags name."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from poolwatch.cli.options import targets_from
from poolwatch.databases.poller import Poller
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError
from poolwatch.model.database import DatabaseSnapshot


def collect_once(options: argparse.Namespace, *, detail: bool, task_tables: bool) -> list[DatabaseSnapshot]:
    targets = targets_from(options)
    if not targets:
        raise ConfigError("name a database with --db, --defaults-file or --config.file")

    def collect(target: Target) -> DatabaseSnapshot:
        target = target if task_tables else replace(target, task_tables=())
        with closing(Poller(target, log_outages=False)) as poller:
            return poller.collect(detail, task_table_timeout=None)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(collect, targets))


def heading(db: DatabaseSnapshot) -> str:
    if db.down:
        return f"{db.target}: down ({db.down.reason}): {db.down.detail}"
    return f"{db.target}: {db.dialect.engine} {db.version}" if db.dialect else db.target
