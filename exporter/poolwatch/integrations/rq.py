"""RQ's workers, which cannot be watched yet. A program that runs them is told so."""

from poolwatch.hooks.integration import Integration
from poolwatch.tracking.discovery import report_unwatched

INTEGRATION = Integration(on_import={"rq.worker": lambda module: report_unwatched("RQ", module.Worker, "work")})
