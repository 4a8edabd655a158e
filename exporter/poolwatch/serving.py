"""`poolwatch.serve`: the endpoint, inside an application."""

from collections.abc import Iterable
from pathlib import Path

from prometheus_client import REGISTRY, CollectorRegistry

from poolwatch.api.registries import Application, trackers_for
from poolwatch.config.address import DEFAULT_ADDRESS, each_address
from poolwatch.config.targets import distinct, parse_db
from poolwatch.databases.target import Target
from poolwatch.databases.targets import Targets
from poolwatch.monitor.sources import Sources
from poolwatch.web.server import Server


def serve(
    address: str | Iterable[str] = DEFAULT_ADDRESS,
    *,
    db: str | Iterable[str | Target] = (),
    registry: CollectorRegistry | None = None,
    config_file: str | Path | None = None,
    web_config_file: str | Path | None = None,
    incidents_directory: str | Path | None = None,
) -> Server:
    """Serve /metrics and the status page from a daemon thread, and return at once.

    `address` may be several. Each `db` is `[NAME=]URL`. The paths are those of `--config.file`, `--web.config.file`
    and `--incidents.directory`.
    Raises ConfigError if anything given is wrong, or the port is in use.
    """
    targets = [one if isinstance(one, Target) else parse_db(one) for one in ([db] if isinstance(db, str) else db or ())]
    if config_file:
        from poolwatch.config.targets_file import read_targets  # YAML costs 2 MB, and most runs have none.

        targets += read_targets(Path(config_file))
    sources = sources_for(Targets(distinct(targets)), REGISTRY if registry is None else registry)
    return Server(sources, each_address(address), web_config_file, incidents_directory)


def sources_for(targets: Targets, registry: CollectorRegistry) -> Sources:
    return Sources(targets, Application(trackers_for(registry)), registry)
