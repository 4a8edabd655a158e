"""Tasks arrive faster than they finish."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import count

from poolwatch.demo.stage import Dial, Stage, offer


def more_traffic(stage: Stage) -> None:
    """50 in and 30 out a second fill the queue of 1,000 in 50 s. Some of the late tasks then time out."""
    pool, arrivals, numbers = stage.executor("jobs", 6, max_queue=1000), Dial(15), count()

    def job(deadline: float) -> None:
        stage.pause(0.2)
        if time.monotonic() > deadline and next(numbers) % 6 == 0:
            raise TimeoutError("the caller has gone")

    stage.repeat(arrivals, lambda: offer(pool, partial(job, time.monotonic() + 5)))
    stage.turn(arrivals, 50)


def slower_tasks(stage: Stage) -> None:
    seconds = Dial(0.1)
    _steady_pool(stage, seconds, per_second=60, max_queue=1000)
    stage.turn(seconds, 1)


def bursts(stage: Stage) -> None:
    """Each drains within the wait budget."""
    pool, job = _steady_pool(stage, Dial(0.2), per_second=5, max_queue=1000)
    stage.at_onset.append(lambda: stage.repeat(Dial(1 / 20), lambda: offer(pool, job, 250)))


def draining(stage: Stage) -> None:
    """One flood, after which 30 more tasks finish than arrive each second."""
    pool, job = _steady_pool(stage, Dial(0.5), per_second=10, max_queue=10_000)
    stage.at_onset.append(lambda: offer(pool, job, 6000))


def _steady_pool(stage: Stage, seconds: Dial, per_second: float, max_queue: int) -> tuple[Executor, Callable[[], None]]:
    def job() -> None:
        stage.pause(seconds.value)

    pool = stage.executor("jobs", 20, max_queue)
    stage.traffic(pool, job, Dial(per_second))
    return pool, job
