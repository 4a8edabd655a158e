import asyncio
import inspect
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
import sqlalchemy.exc

import poolwatch
from poolwatch.model.labels import MAX_NAMES, OTHER
from poolwatch.tracking.repeats import Repeats
from tests.servers.processes import wait_until

FINISHED = "operation_finished_total"


@pytest.fixture
def operation(watcher):
    return partial(poolwatch.operation, registry=watcher.registry)


def test_each_way_of_ending_has_its_outcome(operation, watcher):
    for error in (KeyError, TimeoutError, sqlalchemy.exc.TimeoutError, asyncio.CancelledError):
        with pytest.raises(error), operation("export"):
            raise error
    with operation("export") as run:
        run.fail()
    with operation("export"):
        pass
    assert watcher.outcomes(FINISHED, operation="export") == {"ok": 1, "error": 2, "timeout": 2, "cancelled": 1}
    assert watcher.value("operation_duration_seconds_count") == 6


def test_a_run_shows_while_it_is_under_way(operation, watcher):
    with operation("export"), operation("export"):
        wait_until(lambda: watcher.value("operation_oldest_seconds") > 0.1)
        watcher.expect("operation", in_progress=2, duration_seconds_count=0)
    watcher.expect("operation", in_progress=0, oldest_seconds=0)
    assert watcher.value("operation_duration_seconds_bucket", le="0.1") == 0


def test_a_decorator_times_whole_calls_and_takes_keys_from_their_arguments(operation, watcher):
    @operation("plain", key=lambda job, **_: job)
    def plain(job, *, times=1):
        return job * times

    @operation("async")
    async def waits():
        await asyncio.sleep(0)
        return watcher.value("operation_in_progress", operation="async")

    assert [plain(7), plain(7, times=2), plain(8)] == [7, 14, 8]
    assert watcher.value("operation_max_repeats", operation="plain") == 2
    assert inspect.iscoroutinefunction(waits)
    assert asyncio.run(waits()) == 1
    assert plain.__name__ == "plain"


def test_misuse_is_refused_rather_than_mistimed(operation):
    with pytest.raises(poolwatch.ConfigError, match="generator"):
        operation("rows")(lambda: (yield))
    with operation("export") as run, pytest.raises(RuntimeError, match="already under way"), run:
        pass


def test_counts_are_exact_from_many_threads_and_a_key_is_never_a_label(operation, watcher, eager_switching):
    def run(number):
        with suppress(ZeroDivisionError), operation("job", key="customer-secret"):
            return 1 / (number % 4)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(run, range(8000)))
    assert watcher.outcomes(FINISHED) == {"ok": 6000, "error": 2000}
    assert watcher.value("operation_max_repeats") == 8000
    assert "customer-secret" not in watcher.scrape().text


def test_names_beyond_the_cap_fold_into_one_series(operation, watcher):
    for number in range(MAX_NAMES + 30):
        with operation(f"route-{number}"):
            pass
    counts = {one.name: one.duration.count for one in watcher.snapshot().operations}
    assert len(counts) == MAX_NAMES + 1
    assert counts[OTHER] == 30


def test_repeats_cover_the_last_minute_only():
    repeats = Repeats()
    for second in range(1000, 1030):
        repeats.add("job", second)
    assert repeats.top(1055) == {"job": 30}
    assert repeats.top(1079) == {"job": 10}
    assert repeats.top(1091) == {}


def test_long_keys_that_differ_only_at_the_end_are_not_repeats():
    repeats = Repeats()
    for number in range(50):
        repeats.add(f"{'x' * 500}{number}", 0)
    assert set(repeats.top(0).values()) == {1}


def test_a_loop_is_counted_exactly_among_many_distinct_keys_in_bounded_memory():
    repeats = Repeats()
    tracemalloc.start()
    for number in range(110_000):
        repeats.add("looping" if number % 200 == 0 else number, 1000 + number / 2000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert repeats.top(1055)["looping"] == 550
    assert peak < 2_000_000
