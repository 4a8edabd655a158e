"""boto3's clients, whose pools are urllib3's."""

from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass, Trackers
from poolwatch.integrations.urllib3 import new_proxy_manager, track_manager
from poolwatch.tracking.tracker import intercept


def _track(client: Any) -> Trackers:
    from botocore.httpsession import URLLib3Session

    session = client._endpoint.http_session
    managers = (session._manager, *session._proxy_managers.values())
    intercept(URLLib3Session, "_get_proxy_manager", new_proxy_manager, tracked_by="_manager")
    return [tracker for manager in managers for tracker in track_manager(manager)]


INTEGRATION = Integration(pools=(PoolClass("", "BaseClient", _track),), wrappers=("boto3",))
