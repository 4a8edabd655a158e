"""Queueing arithmetic on real pools. The tasks sleep, so a busy machine can only make them later."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.processes import wait_until


def test_waits_and_completion_rates_match_queueing_theory(watcher):
    backlog, fast, slow = (watcher.watch(ThreadPoolExecutor(20), name) for name in ("backlog", "fast", "slow"))
    for pool, seconds, tasks in ((fast, 0.1, 1000), (slow, 1.0, 100), (backlog, 0.2, 20 + 999)):
        for _ in range(tasks):
            pool.submit(time.sleep, seconds)
    queued_at = time.monotonic()
    last = backlog.submit(lambda: time.monotonic() - queued_at)

    ages = []
    wait_until(lambda: ages.append(watcher.value("executor_oldest_queued_seconds", pool="backlog")) or last.done())
    assert 9 < last.result() < 15, "20 workers, 200 ms each and 1,000 queued: the last waits 10 s"
    assert max(ages) == pytest.approx(last.result(), rel=0.2)

    for pool in (backlog, fast, slow):
        pool.shutdown()
    for name, per_second in (("fast", 200), ("slow", 20)):
        totals = watcher.values("executor", "run_seconds_count", "busy_seconds_total", pool=name)
        assert 0.7 * per_second < 20 * totals["run_seconds_count"] / totals["busy_seconds_total"] <= per_second
