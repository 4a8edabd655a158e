"""Report exports fill a pool that the site shares. Few requests suffer, so the mean hides them."""

import time

from poolwatch.demo.stage import Dial, Stage, query

EXPORT_SECONDS = 15


def healthy_export(stage: Stage) -> Dial:
    """Returns how often an export starts."""
    engine = stage.sqlite_pool("main", 4, timeout=6)
    web, reports = stage.executor("web", 60), stage.executor("reports", 16)

    def browse() -> None:
        with stage.operation("browse"):
            stage.pause(0.4)  # From a cache, with no connection.

    def checkout() -> None:
        with stage.operation("checkout"):
            query(engine, 0.02)

    def export() -> None:
        with stage.operation("export", key=f"sales@{time.time():.0f}"):
            query(engine, EXPORT_SECONDS)

    exports = Dial(1 / EXPORT_SECONDS)
    stage.traffic(web, browse, Dial(60))
    stage.traffic(web, checkout, Dial(1))
    stage.traffic(reports, export, exports)
    return exports


def export_on_every_poll(stage: Stage) -> None:
    """The time in the cache key makes each progress poll miss the cache."""
    stage.turn(healthy_export(stage), 0.5)
