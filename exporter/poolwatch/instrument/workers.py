"""Which task each thread is running."""

import os
from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poolwatch.instrument.executor_ledger import ExecutorLedger

Worker = tuple["ExecutorLedger", Hashable]  # The pool, and the key of the task.

# By thread id. Each thread writes only its own entry.
WORKERS: dict[int, Worker] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WORKERS.clear)
