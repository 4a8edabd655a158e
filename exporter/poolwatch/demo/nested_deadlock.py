"""Each task submits subtasks to its own pool, and waits for them."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from poolwatch.demo.stage import Dial, Stage, query

WORKERS = 25
QUICK_QUERY_SECONDS = 0.02
Wait = Callable[[Sequence[Future[None]]], None]


def _wait_on_futures(children: Sequence[Future[None]]) -> None:
    for child in children:
        child.result()


def _wait_on_latch(children: Sequence[Future[None]]) -> None:
    latch = threading.Semaphore(0)
    for child in children:
        child.add_done_callback(lambda _: latch.release())
    for _ in children:
        latch.acquire()


def _billing(stage: Stage, wait: Wait, callers: int = 10_000) -> Dial:
    """Returns how long a query takes."""
    engine, pool = stage.sqlite_pool("main", 2 * WORKERS), stage.executor("billing", WORKERS)
    query_seconds = Dial(QUICK_QUERY_SECONDS)

    def price_line() -> None:
        query(engine, query_seconds.value)

    def bill_customer() -> None:
        price_line()
        wait([pool.submit(price_line) for _ in range(2)])

    stage.traffic(pool, bill_customer, Dial(10), callers)
    return query_seconds


def _slow_spell(stage: Stage, query_seconds: Dial) -> None:
    """Long enough for every worker to take a parent. The database then recovers, and the pool does not."""

    def run() -> None:
        query_seconds.value = 4
        stage.pause(8)
        query_seconds.value = QUICK_QUERY_SECONDS

    stage.at_onset.append(lambda: stage.thread("slow-spell", run))


def on_futures(stage: Stage) -> None:
    _slow_spell(stage, _billing(stage, _wait_on_futures))


def on_latch(stage: Stage) -> None:
    _slow_spell(stage, _billing(stage, _wait_on_latch))


def latent(stage: Stage) -> None:
    _billing(stage, _wait_on_latch, callers=WORKERS - 1)


def only_slow(stage: Stage) -> None:
    """With fewer parents than workers, some child can always run."""
    stage.turn(_billing(stage, _wait_on_futures, callers=WORKERS - 2), 1)
