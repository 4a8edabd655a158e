"""`poolwatch check`: what an account can see, and the statement or setting that fixes each gap."""

import argparse
from collections.abc import Iterator

from poolwatch.cli.collect_once import collect_once, heading
from poolwatch.cli.options import add_database_arguments
from poolwatch.cli.terminal import print_lines
from poolwatch.model.database import DatabaseSnapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_database_arguments(parser)
    parser.epilog = "Exits with 0 if everything can be seen, 3 if there are gaps, and 1 if a server is down."


def run(options: argparse.Namespace) -> int:
    databases = collect_once(options, detail=False, task_tables=True)
    print_lines(line for db in databases for line in _report(db))
    if any(db.down for db in databases):
        return 1
    complete = all(source.available for db in databases for source in db.sources)
    return 0 if complete and all(one.success for db in databases for one in db.collectors) else 3


def _report(db: DatabaseSnapshot) -> Iterator[str]:
    yield heading(db)
    for source in db.sources:
        yield f"  {'ok' if source.available else 'MISSING':<8}{source.name}: {source.shows}"
        if not source.available:
            yield from (f"{'':<12}{step}" for step in source.fix.splitlines())
    for one in db.collectors:
        if one.skipped or not one.success:
            yield f"  {'skipped' if one.skipped else 'FAILED':<8}{one.name}: {one.detail}"
        elif one.name.startswith("task_table"):
            yield f"  {'ok':<8}{one.name}"
