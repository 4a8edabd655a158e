"""`poolwatch run`: an unmodified program, with all its pools watched.

The program waits for whatever is imported before it starts, so the endpoint's needs are imported in its own process.
"""

import argparse
import logging
import os
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from poolwatch.cli.options import add_database_arguments, add_incident_arguments, add_web_arguments, targets_from
from poolwatch.config.address import each_address, parse_address
from poolwatch.errors import ConfigError
from poolwatch.web.sockets import listen

if TYPE_CHECKING:
    from poolwatch.databases.target import Target

log = logging.getLogger(__name__)

_PORT_WAIT_SECONDS = 0.5
_HEAD_START_SECONDS = 2.0
_JOIN_SECONDS = 30.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS] -- COMMAND [ARGUMENT ...]"
    add_database_arguments(parser)
    add_web_arguments(parser)
    add_incident_arguments(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, and its arguments")


def run(options: argparse.Namespace) -> int:
    command = options.command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        raise ConfigError("name the program to run, as in: poolwatch run -- gunicorn shop:app")
    if sys.platform == "win32":
        raise ConfigError("`run` needs Linux or macOS; elsewhere, use poolwatch.watch and poolwatch.serve")
    from poolwatch.launch.launcher import launch

    # Every mistake is refused now, while the program has yet to start.
    targets = targets_from(options)
    if options.web_config_file:
        from poolwatch.config.web_file import read_web_settings

        read_web_settings(options.web_config_file)
    if options.incidents_directory:
        from poolwatch.monitor.incident_files import IncidentFiles

        IncidentFiles(options.incidents_directory)
    listeners = list(map(_listen, each_address(options.listen_address)))
    return launch(command, [one.fileno() for one in listeners], partial(_serve, options, targets, listeners))


def _listen(address: str) -> socket.socket:
    """The endpoint of a run that has just ended may hold the port for a moment more."""
    parse_address(address)
    deadline = time.monotonic() + _PORT_WAIT_SECONDS
    while True:
        try:
            with listen(address) as listener:
                return listener.dup()  # The original would be closed in a forked child.
        except ConfigError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PORT_WAIT_SECONDS / 20)


def _serve(
    options: argparse.Namespace, configured: "list[Target]", listeners: list[socket.socket], pid: int, state: str
) -> None:
    port_is_known = all(parse_address(one)[1] for one in each_address(options.listen_address))
    if port_is_known:
        # Loading the endpoint takes a core for a moment, so the program gets a head start unless someone is asking.
        select.select(listeners, [], [], _HEAD_START_SECONDS)

    from poolwatch.cli.serve import reload_targets
    from poolwatch.databases.targets import Targets
    from poolwatch.monitor.service import service_name
    from poolwatch.monitor.sources import Sources
    from poolwatch.prefork import directory
    from poolwatch.prefork.program import Program
    from poolwatch.web.server import Server

    program = Program(pid, state, settings=" ".join([*options.command, *os.environ.values()]))
    targets = Targets(configured)
    signal.signal(signal.SIGHUP, lambda *_: reload_targets(targets, options))
    sources = Sources(targets, program, service=service_name(options.command))
    with ExitStack() as endpoint:
        for listener in listeners:  # If the endpoint fails, its clients must be refused and not left waiting.
            endpoint.enter_context(listener)
        server = endpoint.enter_context(
            Server(sources, listeners, options.web_config_file, options.incidents_directory)
        )
        # Standard error is the program's, so nothing is said that its user already knows.
        level = logging.DEBUG if port_is_known else logging.INFO
        log.log(level, "poolwatch is listening on %s, as process %d", ", ".join(server.urls), os.getpid())
        directory.remove_abandoned(beside=state)
        expected_by = time.monotonic() + _JOIN_SECONDS
        while True:
            if expected_by and directory.is_in_use(state):
                expected_by = 0.0
            elif expected_by and time.monotonic() > expected_by:
                expected_by = 0.0
                log.warning("poolwatch sees no Python process: does the command use -E, -I or -S, or set PYTHONPATH?")
            program.follow()
