"""What `check` and `blockers` share: one snapshot of every target that the flags name."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from poolwatch.cli.options import targets_from
from poolwatch.databases.poller import Poller
from poolwatch.databases.target import Target
from poolwatch.diagnosis.words import count
from poolwatch.errors import ConfigError
from poolwatch.model.database import DatabaseSnapshot


def collect_once(options: argparse.Namespace, *, detail: bool, task_tables: bool) -> list[DatabaseSnapshot]:
    targets = targets_from(options)
    if not targets:
        raise ConfigError("name a database with --db, --defaults-file or --config.file")

    def collect(target: Target) -> DatabaseSnapshot:
        target = target if task_tables else replace(target, task_tables=())
        with closing(Poller(target, log_outages=False, one_run=True)) as poller:
            return poller.collect(detail, task_table_timeout=None)

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(collect, targets))


def heading(db: DatabaseSnapshot) -> str:
    if db.down:
        return f"{db.target}: down ({db.down.reason}): {db.down.detail}"
    if db.role == "pooler":
        return f"{db.target}: pgbouncer {db.version}, with {count(len(db.pools), 'pool')}"
    notes = ", replica" * (db.role == "replica") + ", read-only" * bool(db.read_only)
    return f"{db.target}: {db.dialect.engine} {db.version}{notes}" if db.dialect else db.target
