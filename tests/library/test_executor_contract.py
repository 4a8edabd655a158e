"""What every executor adapter must do, against the real library."""

import pytest

from tests.library.executors import EXECUTORS, WITHOUT_CANCELLING, raise_error, wait_for_file
from tests.servers.processes import wait_until

RISING = (
    "oldest_queued_seconds",
    "oldest_running_seconds",
    "stalled_seconds",
    "busy_seconds_total",
    "saturated_seconds_total",
)


@pytest.fixture(params=[*EXECUTORS, *WITHOUT_CANCELLING])
def kind(request):
    return request.param


@pytest.fixture
def submit(kind, watcher, tmp_path):
    with kind(watcher) as submit:
        yield submit
        (tmp_path / "gate").touch()


def test_overload_shows_while_it_lasts_and_clears_after(kind, submit, watcher, tmp_path):
    futures = [submit(wait_for_file, tmp_path / "gate") for _ in range(9)]
    watcher.expect(
        "executor",
        tasks_submitted_total=9,
        workers_busy=2,
        workers_max=2,
        utilization_ratio=1,
        queue_size=7,
        queue_wait_seconds_count=2,
        run_seconds_count=0,
        deadlocked=0,
    )
    before = watcher.values("executor", *RISING)
    wait_until(lambda: all(value > before[name] + 0.2 for name, value in watcher.values("executor", *RISING).items()))

    outcomes = {"ok": 9} if kind in WITHOUT_CANCELLING else {"ok": 8, "cancelled": 1}
    if "cancelled" in outcomes:
        assert futures.pop().cancel()
        watcher.expect("executor", queue_size=6)
        assert watcher.value("executor_stalled_seconds") > 0.2, "a cancellation is not progress"

    (tmp_path / "gate").touch()
    assert [future.result() for future in futures] == ["done"] * outcomes["ok"]
    watcher.expect(
        "executor",
        workers_busy=0,
        queue_size=0,
        utilization_ratio=0,
        oldest_queued_seconds=0,
        oldest_running_seconds=0,
        stalled_seconds=0,
        queue_wait_seconds_count=outcomes["ok"],
        run_seconds_count=outcomes["ok"],
    )
    assert watcher.outcomes() == outcomes
    assert watcher.value("executor_queue_wait_seconds_sum") > 6 * 0.2
    assert watcher.value("executor_saturated_seconds_total") > 0.2


def test_errors_and_timeouts_reach_the_caller_and_are_told_apart(submit, watcher):
    with pytest.raises(KeyError, match="missing"):
        submit(raise_error, KeyError("missing")).result()
    with pytest.raises(TimeoutError):
        submit(raise_error, TimeoutError()).result()
    assert submit(pow, 2, 5).result() == 32
    assert watcher.outcomes() == {"ok": 1, "error": 1, "timeout": 1}
