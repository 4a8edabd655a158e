"""What an endpoint shows. `serve` fills it from this process, and `run` from its workers."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from poolwatch.databases.targets import Targets
from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.threads import ThreadStack
from poolwatch.monitor.service import service_name

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry


class Application(Protocol):
    def snapshot(self) -> ApplicationSnapshot: ...

    def stacks(self) -> Sequence[ThreadStack]:
        """It may block for a second or two."""


@dataclass(frozen=True, slots=True)
class Sources:
    targets: Targets
    application: Application
    registry: "CollectorRegistry | None" = None  # Where there is one, it has the application's series, and others.
    exports_findings: bool = True
    service: str = field(default_factory=lambda: service_name(sys.orig_argv))

    @property
    def is_under_run(self) -> bool:
        """Only `run`'s endpoint, which is a process apart, has no registry."""
        return self.registry is None
