"""Flags that several commands share. Imports wait for the flag that needs them, since they delay `run`'s program."""

import argparse
import os
from typing import TYPE_CHECKING, Any

from poolwatch.config.address import DEFAULT_ADDRESS, each_address
from poolwatch.errors import ConfigError

if TYPE_CHECKING:
    from pathlib import Path

    from poolwatch.databases.target import Target


def _path(text: str) -> "Path":
    from pathlib import Path

    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    if "://" in text:
        raise argparse.ArgumentTypeError("this takes a file; a URL goes after --db")
    # A shell leaves the ~ in --flag=~/file alone.
    return Path(os.path.expanduser(text)).absolute()


class _Addresses(argparse.Action):
    """Gives one address or several, as `poolwatch.serve` takes them. "append" would keep the default among them."""

    def __call__(self, parser: object, namespace: object, values: Any, option_string: object = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, values if earlier is self.default else [*each_address(earlier), values])


def add_database_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("databases")
    group.add_argument(
        "--db",
        action="append",
        default=[],
        metavar="[NAME=]URL",
        help="a mysql://, mariadb:// or postgresql:// server; repeat it for more",
    )
    group.add_argument(
        "--db.password-file", dest="password_file", type=_path, metavar="FILE", help="holds the password for each --db"
    )
    group.add_argument(
        "--db.password-env", dest="password_env", metavar="VARIABLE", help="holds the password for each --db"
    )
    group.add_argument(
        "--defaults-file", type=_path, metavar="FILE", help="a mysql client option file; alone, it is a target"
    )
    group.add_argument("--config.file", dest="config_file", type=_path, metavar="FILE", help="targets, in YAML")


def add_web_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("endpoint")
    group.add_argument(
        "--web.listen-address",
        dest="listen_address",
        action=_Addresses,
        default=os.environ.get("POOLWATCH_LISTEN_ADDRESS") or DEFAULT_ADDRESS,
        metavar="[HOST]:PORT",
        help=f"where to listen; repeat it for more (default: $POOLWATCH_LISTEN_ADDRESS, or {DEFAULT_ADDRESS})",
    )
    group.add_argument(
        "--web.config.file",
        dest="web_config_file",
        type=_path,
        metavar="FILE",
        help="TLS and authentication, in the official exporters' format",
    )


def add_incident_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--incidents.directory",
        dest="incidents_directory",
        type=_path,
        metavar="DIRECTORY",
        help="keep the latest incidents here too, so that they outlive a restart",
    )


def targets_from(options: argparse.Namespace) -> "list[Target]":
    """Reads the files afresh. The list is empty when no flag names a database."""
    if not any((options.db, options.defaults_file, options.config_file, options.password_file, options.password_env)):
        return []
    from poolwatch.config.targets import OPTION_FILE_URL, distinct, parse_db

    urls = options.db or ([OPTION_FILE_URL] if options.defaults_file and not options.config_file else [])
    if not urls and (options.password_file or options.password_env):
        raise ConfigError("--db.password-file and --db.password-env go with --db or --defaults-file")
    shared = {name: getattr(options, name) for name in ("defaults_file", "password_file", "password_env")}
    targets = []
    for number, url in enumerate(urls, 1):
        try:
            targets.append(parse_db(url, **shared))
        except ConfigError as error:
            raise ConfigError(f"--db number {number}: {error}" if len(urls) > 1 else str(error)) from None
    if options.config_file:
        from poolwatch.config.targets_file import read_targets  # YAML costs 2 MB, and most runs have none.

        targets += read_targets(options.config_file, options.defaults_file)
    return distinct(targets)
