"""What the endpoint shows. `serve` fills it from this process, and `run` from its workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from prometheus_client.metrics_core import Metric as Family

from poolwatch.databases.targets import Targets
from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.threads import ThreadStack


@dataclass(frozen=True, slots=True)
class Sources:
    targets: Targets
    families: Callable[[], Iterable[Family]]  # Everything on /metrics but the databases.
    application: Callable[[], ApplicationSnapshot]
    stacks: Callable[[], Sequence[ThreadStack]]  # It may block for a second or two.
