"""asgiref gives each request a one-thread executor. Together they are one pool, with no limit.

Watched one by one, each would read as saturated, and setting up its books would cost a quarter of a small request.
"""

from functools import cache
from typing import Any

from poolwatch.instrument.adapters.futures import intake, stand_in_for
from poolwatch.instrument.books import Books
from poolwatch.instrument.executor_ledger import ExecutorLedger, Staffing
from poolwatch.instrument.tasks import FutureTask


@cache
def _ledger(books: Books) -> ExecutorLedger:
    ledger = ExecutorLedger(books, lambda _: Staffing(max_workers=None))
    books.add(ledger, "asgiref")
    return ledger


def watch_as_one(executor: Any, books: Books) -> None:
    queue = executor._work_queue
    executor._work_queue = stand_in_for(queue, intake(_ledger(books), FutureTask, queue.put))
