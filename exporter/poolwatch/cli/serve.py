"""`poolwatch serve`: the standalone exporter."""

import argparse
import logging
import queue
import signal
import sys
from contextlib import suppress

from prometheus_client import CollectorRegistry

from poolwatch.api.registries import books_for
from poolwatch.cli.options import add_database_arguments, add_web_arguments, targets_from
from poolwatch.cli.own_process import allow_enough_sockets, defer_rarely_used_imports
from poolwatch.databases.targets import Targets
from poolwatch.errors import PoolwatchError
from poolwatch.instrument.stacks import read_stacks
from poolwatch.metrics.catalogue import application_families
from poolwatch.web.server import Server
from poolwatch.web.sources import Sources

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_database_arguments(parser)
    add_web_arguments(parser)


def run(options: argparse.Namespace) -> int:
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()  # Its `put` is safe inside a signal handler.
    stops = (signal.SIGINT, signal.SIGTERM)
    for number in stops if sys.platform == "win32" else (*stops, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.put(received))
    allow_enough_sockets()
    defer_rarely_used_imports()

    targets = Targets(targets_from(options))
    process = books_for(CollectorRegistry()).snapshot  # It watches no pool, so this is its CPU, memory and the like.
    sources = Sources(targets, lambda: application_families(process()), process, read_stacks)
    with Server(sources, options.listen_address, options.web_config_file) as server:
        log.info("listening on %s, with %d target(s)", server.url, len(targets.names))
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
