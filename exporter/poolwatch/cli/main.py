"""The `poolwatch` command. Each subcommand's module has `add_arguments(parser)` and `run(options) -> int`."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from poolwatch.errors import PoolwatchError

COMMANDS = {
    "serve": "Export database lock and connection state on /metrics.",
    "run": "Run an unmodified Python program, with all its pools watched.",
    "demo": "Run a small real service under load, with no set-up.",
    "check": "Show what an account can see on a server, and how to fix each gap.",
    "blockers": "Show the lock tree now, and the statements that would release it.",
    "guard": "Report, or with --kill cancel, runaway DDL and queries.",
    "assets": "Write the shipped alert rules and dashboards to a folder.",
}


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("poolwatch", import_module("importlib.metadata").version("poolwatch"))
        parser.exit()


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    parser = argparse.ArgumentParser(
        prog="poolwatch", description="Connection-pool, thread-pool and database-lock health.", parents=[common]
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, parents=[common], allow_abbrev=False)
        command.add_argument(
            "--log.level", dest="log_level", choices=("debug", "info", "warn", "error"), default="info"
        )
        # Only the chosen command is imported, which keeps start-up short.
        if name in arguments[:1]:
            module = import_module(f"poolwatch.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        # argparse would echo them whole, and a stray URL may hold a password.
        flags = [word.partition("=")[0] for word in unknown if word.startswith("--")]
        parser.error(f"unknown flag {' '.join(flags)}" if flags else "unexpected argument; a URL goes after --db")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] not in (*COMMANDS, "-h", "--help", "--version"):  # Not echoed: it may be a URL.
        sys.exit(f"poolwatch: name a command first: {', '.join(COMMANDS)}")
    options = _parse(arguments)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("poolwatch").setLevel(options.log_level.upper())
    try:
        status: int = options.run(options)
    except PoolwatchError as error:
        print(f"poolwatch: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
