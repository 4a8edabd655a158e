"""poolwatch.watch"""

from typing import TYPE_CHECKING, TypeVar

from poolwatch.api.registries import trackers_for
from poolwatch.tracking.discovery import track
from poolwatch.tracking.names import check_name

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

Pool = TypeVar("Pool")


def watch(pool: Pool, name: str, *, registry: "CollectorRegistry | None" = None) -> Pool:
    """Report an executor, event loop or connection pool under `name`, and return that same object.

    Pools that share a name are reported as one. A pool that is watched twice keeps its first name.
    """
    check_name(name)
    for tracker in track(pool):
        trackers_for(registry).add(tracker, name)
    return pool
