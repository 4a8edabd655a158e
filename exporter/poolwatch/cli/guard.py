"""`poolwatch guard`: reports, or with --kill cancels, runaway DDL and queries."""

import argparse
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from typing import TypeVar

from prometheus_client import CollectorRegistry

from poolwatch.cli.options import add_database_arguments, add_web_arguments, targets_from
from poolwatch.databases.targets import Targets
from poolwatch.errors import ConfigError
from poolwatch.guard.policy import Policy
from poolwatch.guard.service import Guard
from poolwatch.serving import sources_for
from poolwatch.web.server import Server

log = logging.getLogger(__name__)

N = TypeVar("N", int, float)
_LARGEST = 1_000_000


def _at_least_one(kind: type[N]) -> Callable[[str], N]:
    def parse(text: str) -> N:
        with suppress(ValueError):
            if 1 <= (value := kind(text)) <= _LARGEST:
                return value
        raise argparse.ArgumentTypeError(f"this takes a {'whole ' if kind is int else ''}number from 1 to {_LARGEST}")

    return parse


def _users(text: str) -> list[str]:
    """A list with commas, or user@host, must not quietly exempt nobody. A name may itself hold either sign."""
    names = [one.strip() for one in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError("this takes a user's name")
    return [text, *names, *(one.rpartition("@")[0].strip("'\"`") for one in names if "@" in one)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = Policy()
    group = parser.add_argument_group("guard")
    group.add_argument("--kill", action="store_true", help="cancel statements; without this, guard only reports")
    for flag, kind, metavar, meaning in (
        ("--ddl.waiters", int, "N", "cancel DDL that holds up at least N sessions (default: %(default)s)"),
        ("--ddl.seconds", float, "T", "once it has done so for T seconds (default: %(default)g)"),
        ("--select.seconds", float, "T", "also cancel SELECTs that have run for T seconds (default: never)"),
        ("--cancels-per-minute", int, "N", "at most N on each target (default: %(default)s)"),
    ):
        name = flag[2:].replace(".", "_").replace("-", "_")
        group.add_argument(
            flag, dest=name, type=_at_least_one(kind), default=getattr(defaults, name), metavar=metavar, help=meaning
        )
    group.add_argument(
        "--exempt-user",
        dest="exempt_users",
        action="extend",
        type=_users,
        default=[],
        metavar="USER",
        help="never touch this user's statements; repeat it for more",
    )
    group.add_argument(
        "--abort-empty-transactions",
        action="store_true",
        help="on PostgreSQL, also cancel inside a transaction block that has changed no table, which aborts the block",
    )
    group.add_argument(
        "--assume-no-stored-programs",
        action="store_true",
        help="also cancel where the server cannot show whether a procedure or event runs the statement",
    )
    add_database_arguments(parser)
    add_web_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if not (targets := targets_from(options)):
        raise ConfigError("name a database to guard, with --db, --defaults-file or --config.file")
    if not (targets := [one for one in targets if one.engine != "pgbouncer"]):  # A file may serve the exporter too.
        raise ConfigError("a pooler runs no statement to cancel; name the server behind it")
    options.exempt_users = frozenset(options.exempt_users)
    policy = Policy(**{field.name: getattr(options, field.name) for field in fields(Policy)})
    guard, registry = Guard(targets, policy), CollectorRegistry()
    registry.register(guard)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The endpoint has no targets: the databases' own series are the exporter's, and twice would alert twice.
    sources = replace(sources_for(Targets(), registry), exports_findings=False)
    with suppress(KeyboardInterrupt), Server(sources, options.listen_address, options.web_config_file) as server, guard:
        mode = "cancels statements" if policy.kill else "only reports, as --kill is not given"
        log.info("listening on %s; guard %s, on %d target(s)", server.url, mode, len(targets))
        while True:
            time.sleep(1)  # Short, since a signal that lands on another thread does not wake this one.
    return 0
