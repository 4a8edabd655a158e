"""Every incident, each of its variants, and the healthy control, by name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry
from sqlalchemy.exc import DBAPIError

from poolwatch.databases.target import Target
from poolwatch.demo import healthy, hidden_tail, metadata_lock, nested_deadlock, queue_backlog, retry_loop
from poolwatch.demo.stage import Stage
from poolwatch.errors import ConfigError, PoolwatchError


@dataclass(frozen=True, slots=True)
class Scene:
    build: Callable[[Stage], object]
    story: str
    needs_db: bool = False


SCENES = {
    "healthy": Scene(healthy.healthy, "A shop, its billing workers and an event loop, all well."),
    "metadata-lock": Scene(
        metadata_lock.behind_idle_transaction,
        "An ALTER queues behind an idle transaction, and every query on the table queues behind the ALTER.",
        needs_db=True,
    ),
    "metadata-lock/running-alter": Scene(
        metadata_lock.behind_running_alter,
        "An ALTER holds the table for minutes. On MySQL and MariaDB it keeps one of the server's cores busy.",
        needs_db=True,
    ),
    "hidden-tail": Scene(
        hidden_tail.export_on_every_poll, "Slow exports fill a shared pool. Checkouts time out, and the mean hides it."
    ),
    "hidden-tail/healthy-export": Scene(hidden_tail.healthy_export, "An export always takes 15 s, and hurts nobody."),
    "retry-loop": Scene(
        retry_loop.silent_update_failure, "A status update fails silently, so a worker runs one task over and over."
    ),
    "retry-loop/hung-calls": Scene(
        retry_loop.hung_calls,
        "Calls with no timeout hang every worker. With --db, its task table is watched, and one row is back-dated.",
    ),
    "queue-backlog": Scene(queue_backlog.more_traffic, "More tasks arrive than finish, until the queue is full."),
    "queue-backlog/slower-tasks": Scene(queue_backlog.slower_tasks, "The same traffic, in tasks ten times as slow."),
    "queue-backlog/burst": Scene(queue_backlog.bursts, "Bursts of tasks, which drain within the wait budget."),
    "queue-backlog/draining": Scene(queue_backlog.draining, "One flood of tasks, which takes minutes to drain."),
    "nested-deadlock": Scene(
        nested_deadlock.on_futures, "Slow queries leave every worker waiting for a subtask that is queued behind it."
    ),
    "nested-deadlock/latch": Scene(nested_deadlock.on_latch, "The same deadlock on a latch, where nothing proves it."),
    "nested-deadlock/latent": Scene(nested_deadlock.latent, "The same service months earlier, when it still works."),
    "nested-deadlock/only-slow": Scene(nested_deadlock.only_slow, "Parents wait for slow subtasks, with no deadlock."),
}


@contextmanager
def staged(name: str, *, registry: CollectorRegistry, db: Target | None = None) -> Iterator[Stage]:
    """Run a scene's service, healthy until `begin`. `db` is an account that may create and drop a database."""
    if name not in SCENES:
        raise ConfigError(f"there is no such incident; choose from {', '.join(SCENES)}")
    if SCENES[name].needs_db and db is None:
        raise ConfigError(f"{name} needs --db URL: a server on which the demo may create and drop a scratch database")
    with Stage(registry, db) as stage:
        try:
            SCENES[name].build(stage)
            yield stage
        except DBAPIError as error:
            raise PoolwatchError(f"the demo's database failed: {error.orig}") from None
        finally:
            stage.ending.set()
