"""A real Celery worker under `poolwatch run`, and the incidents that can be staged on it.

    with redis_server() as redis, celery_worker(folder, redis.url, results=redis.url) as worker:
        stage_subtask_deadlock(worker)

Each scene returns once it is set, and lasts until the worker's block ends or for `seconds`.
"""

import json
import signal
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import uuid4

from celery import Celery, chain

from tests.run.services import ROOT, Program, environment, under_run
from tests.servers.processes import free_port, running

SLOTS = 2
PREFETCHED = 4 * SLOTS  # Celery's default.


@dataclass
class Worker(Program):
    client: Celery = field(default=None)

    @property
    def queue(self):
        return self.client.conf.task_default_queue

    def send_tasks(self, count, name, *args, **options):
        """Returns their ids."""
        with self.client.producer_or_acquire() as producer:
            return [self.client.send_task(name, args, producer=producer, **options).id for _ in range(count)]

    def until(self, **expected):
        """The first scrape in which the executor has these figures, such as `workers_busy=2`."""
        return self.scrape_until(
            lambda seen: all(seen.value(f"executor_{name}", pool="celery") == one for name, one in expected.items())
        )


@contextmanager
def celery_worker(folder, broker, *options, pool="prefork", results=None, run=True, port=None, **settings):
    """It has a queue of its own, so workers can share a broker. Subtasks need `results`, the URL of a Redis."""
    name, port = f"jobs-{uuid4().hex[:8]}", port or free_port()
    settings = {"broker_url": broker, "task_default_queue": name, "control_exchange": name, **settings}
    command = [*(under_run(port) if run else []), sys.executable, "-m", "celery", "--app=tests.integrations.celery_app"]
    command += ["worker", f"--pool={pool}", f"--concurrency={SLOTS}", f"--hostname={name}@localhost"]
    command += ["--without-mingle", "--without-gossip", *options]
    env = environment(folder, JOBS_SETTINGS=json.dumps({**settings, "result_backend": results}), C_FORCE_ROOT="1")
    # SIGKILL, since Celery would wait for its hung tasks.
    with (
        running(command, folder / "log", stop=signal.SIGKILL, cwd=ROOT, env=env) as process,
        Celery(set_as_current=False, changes=settings) as client,
    ):
        yield Worker(process, folder, port, client=client)


def stage_healthy(worker, seconds=60):
    """One of the two slots is always busy, with two tasks a second."""
    chain(*(worker.client.signature("work", (0.5,), immutable=True) for _ in range(2 * seconds))).delay()


def stage_backlog(worker, seconds=300):
    """Tasks keep ending, but there is that much work in the broker."""
    worker.send_tasks(2 * SLOTS * seconds, "work", 0.5)


def stage_hung_tasks(worker, behind=PREFETCHED + 20):
    """`worker.release("hang")` ends it."""
    worker.send_tasks(SLOTS, "hang")
    worker.until(workers_busy=SLOTS)
    worker.send_tasks(behind, "work")


def stage_subtask_deadlock(worker, how="get", behind=0):
    """With `behind` over PREFETCHED the subtasks stay in the broker, and the deadlock is only probable."""
    worker.send_tasks(SLOTS, "parent", how, "parents")
    worker.until(workers_busy=SLOTS)
    worker.send_tasks(behind, "work")
    worker.release("parents")


def stage_retry_storm(worker, seconds=300):
    """One task fails and is retried, up to ten times a second."""
    worker.send_tasks(1, "retry", 10 * seconds, 0.1)
