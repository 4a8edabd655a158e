"""`poolwatch serve`: the standalone exporter."""

import argparse
import logging
import queue
import signal
import sys
from contextlib import suppress

from prometheus_client import CollectorRegistry

from poolwatch.cli.options import add_database_arguments, add_incident_arguments, add_web_arguments, targets_from
from poolwatch.cli.own_process import allow_enough_sockets
from poolwatch.databases.targets import Targets
from poolwatch.errors import PoolwatchError
from poolwatch.serving import sources_for
from poolwatch.web.server import Server

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_database_arguments(parser)
    add_web_arguments(parser)
    add_incident_arguments(parser)


def run(options: argparse.Namespace) -> int:
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()  # Its `put` is safe inside a signal handler.
    stops = (signal.SIGINT, signal.SIGTERM)
    for number in stops if sys.platform == "win32" else (*stops, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.put(received))
    allow_enough_sockets()

    targets = Targets(targets_from(options))
    sources = sources_for(targets, CollectorRegistry())  # It watches no pool, so that has its CPU, memory and the like.
    with Server(sources, options.listen_address, options.web_config_file, options.incidents_directory) as server:
        log.info("listening on %s, with %d target(s)", ", ".join(server.urls), len(targets.names))
        if not targets.names:
            log.warning("no database to watch; name one with --db, --defaults-file or --config.file")
        while _next(signals) not in stops:
            reload_targets(targets, options)
    return 0


def reload_targets(targets: Targets, options: argparse.Namespace) -> None:
    try:
        targets.replace(targets_from(options))
    except PoolwatchError as error:
        log.error("the reload failed, so the old targets stay: %s", error)
    else:
        log.info("reloaded, with %d target(s)", len(targets.names))


def _next(signals: queue.SimpleQueue[int]) -> int:
    while True:
        # A signal that lands on another thread does not wake this one, which alone runs handlers.
        with suppress(queue.Empty):
            return signals.get(timeout=1)
