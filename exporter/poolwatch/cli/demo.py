"""`poolwatch demo`: a small real service under load."""

import argparse
import signal
import sys
import time
from contextlib import suppress
from importlib.util import find_spec

from prometheus_client import CollectorRegistry

from poolwatch.cli.options import add_database_arguments, add_incident_arguments, add_web_arguments, targets_from
from poolwatch.errors import ConfigError, PoolwatchError
from poolwatch.serving import serve

HEALTHY_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--incident",
        default="healthy",
        metavar="NAME",
        help="metadata-lock (needs --db), hidden-tail, retry-loop, queue-backlog, nested-deadlock, or a variant",
    )
    parser.add_argument("--list", action="store_true", help="describe each incident and variant, and exit")
    add_database_arguments(parser)
    add_web_arguments(parser)
    add_incident_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if not find_spec("sqlalchemy"):
        raise PoolwatchError('the demo needs SQLAlchemy; in a clone of poolwatch, run: pip install ".[demo]"')
    from poolwatch.demo.scenes import SCENES, staged

    if options.list:
        print("\n".join(f"{name:<28} {scene.story}" for name, scene in SCENES.items()))
        return 0
    targets = targets_from(options)
    if len(targets) > 1:
        raise ConfigError("the demo takes one database")
    # However it is told to stop, it must unwind, to drop its scratch database.
    for number in (signal.SIGINT, signal.SIGTERM, *(() if sys.platform == "win32" else (signal.SIGHUP,))):
        signal.signal(number, signal.default_int_handler)

    registry = CollectorRegistry()
    with (
        suppress(KeyboardInterrupt),
        staged(options.incident, registry=registry, db=targets[0] if targets else None) as stage,
        serve(
            options.listen_address,
            db=map(stage.watching, targets),
            registry=registry,
            web_config_file=options.web_config_file,
            incidents_directory=options.incidents_directory,
        ) as server,
    ):
        print(f"{options.incident}: {SCENES[options.incident].story}\n")
        print(f"  Status page  {server.url}/\n  Metrics      {server.url}/metrics")
        print(f"  Threads      {server.url}/debug/threads\n")
        print("Ctrl-C stops it. `poolwatch demo --list` shows the incidents.", flush=True)
        if stage.at_onset:
            print(f"The incident begins in {HEALTHY_SECONDS} s.", flush=True)
            time.sleep(HEALTHY_SECONDS)
            stage.begin()
            print("It has begun.", flush=True)
        while True:
            time.sleep(1)
    return 0
