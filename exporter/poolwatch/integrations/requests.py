"""Requests' sessions and adapters, whose pools are urllib3's."""

from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.integrations.urllib3 import new_proxy_manager, track_manager
from poolwatch.tracking.tracker import intercept


def _track(*adapters: Any) -> Trackers:
    from requests.adapters import HTTPAdapter

    if not (pooled := [one for one in adapters if hasattr(one, "poolmanager")]):
        raise UnsupportedPoolError("this Requests session has no adapter with a connection pool")
    intercept(HTTPAdapter, "proxy_manager_for", new_proxy_manager, tracked_by="poolmanager")
    managers = [manager for one in pooled for manager in (one.poolmanager, *one.proxy_manager.values())]
    return [tracker for manager in managers for tracker in track_manager(manager)]


INTEGRATION = Integration(
    pools=(
        PoolClass("", "Session", lambda session: _track(*session.adapters.values())),
        PoolClass("", "HTTPAdapter", _track),
    )
)
