import re
from dataclasses import replace

import pytest

from poolwatch.diagnosis.backlog import flow
from poolwatch.diagnosis.trends import Trend
from poolwatch.model.application import ExecutorSnapshot, OperationSnapshot
from poolwatch.model.database import Session
from poolwatch.model.merging import merge
from tests.diagnosis.snapshots import NOW, findings, full_pool, kinds, server, took


def swamped(for_seconds, *, calm=600, workers=20, usual=0.1, task=0.1, arrivals=50, flood=0, capacity=None):
    """A pool that was half busy for `calm` seconds, and has been full since."""
    early, late = round(calm * workers / usual / 2), round(for_seconds * workers / task)
    queued = flood + round(arrivals * for_seconds) - late
    return ExecutorSnapshot(
        "jobs",
        1,
        submitted=early + late + workers + queued,
        finished={"ok": early + late},
        queue_wait=took((early + workers, 0.001), (late, 4)),
        run=took((early, usual), (late, task)),
        busy_seconds=early * usual + for_seconds * workers,
        saturated_seconds=for_seconds,
        queued=queued,
        capacity=capacity,
        busy=workers,
        max_workers=workers,
        oldest_queued_at=NOW - 8,
        stalled_since=NOW,
    )


def first_look(after, **scene):
    """The top finding for someone who opens the page that far into the incident."""
    return findings(swamped(after + 1, **scene), before=[swamped(after, **scene)], seconds=1)[0]


def stalled(seconds, **fields):
    state = {
        "busy": 5,
        "max_workers": 5,
        "queued": 9,
        "oldest_queued_at": NOW - seconds,
        "stalled_since": NOW - seconds,
    }
    return ExecutorSnapshot("billing", 1, **state | fields)


@pytest.mark.parametrize("calm", [5, 600, 86_400])
@pytest.mark.parametrize("after", [20, 3600])
def test_slower_tasks_and_more_traffic_are_told_apart_at_first_sight(calm, after):
    slower = first_look(after, calm=calm, task=1, arrivals=100)
    assert slower.kind == "slower-tasks"
    usual = re.search(r"A task takes 1.0 s, against the usual (\d+) ms", slower.story)
    assert int(usual[1]) == pytest.approx(100, rel=0.25)
    assert "came at 100/s and ended at 20/s; at the usual pace the workers would keep up" in slower.story
    assert first_look(after, calm=calm, arrivals=300).kind == "more-traffic"


def test_both_at_once_are_both_named():
    assert "slower, and traffic is high too" in first_look(20, task=1, arrivals=300).headline


def test_a_pool_that_has_never_been_calm_is_not_guessed_at():
    top = first_look(20, calm=0, arrivals=300)
    assert top.kind == "backlog"
    assert "calm spell" in top.needs


def test_one_snapshot_gives_the_backlog_and_asks_for_more():
    [top] = findings(swamped(20, arrivals=300))
    assert top.kind == "backlog"
    assert "to see a few tasks finish" in top.needs


def test_fifty_in_and_thirty_out_fill_a_thousand_in_fifty_seconds():
    top = first_look(14, workers=6, usual=0.2, task=0.2, arrivals=50, capacity=1000)
    assert "full in about 35 s" in top.story
    assert "at least 10 workers" in top.steps[0].text


def test_time_to_drain_is_the_queue_over_the_difference_in_rates():
    top = first_look(9, arrivals=100, flood=4000)
    assert top.kind == "draining"
    assert "empty in about 30 s" in top.story


def test_a_steady_queue_gives_the_wait_of_its_last_task():
    assert "will wait about 10 s" in first_look(9, usual=0.2, task=0.2, arrivals=100, flood=1000).story


def test_a_flood_inside_the_window_does_not_hide_that_the_queue_drains():
    scene = {"arrivals": 100, "flood": 4000}
    points = [(NOW - 12, swamped(0)), (NOW - 4, swamped(4, **scene)), (NOW, swamped(8, **scene))]
    assert flow(Trend(points)).seconds_to_drain == 32


def test_deadlocked_stalled_and_busy_are_three_things():
    assert kinds(stalled(3, deadlocked=True)) == ["deadlock"]
    assert kinds(stalled(61)) == ["stalled"]
    assert kinds(stalled(11, run=took((100, 0.01)))) == ["stalled"]
    assert kinds(stalled(40, run=took((100, 45)))) == ["backlog"]
    assert kinds(stalled(3, run=took((100, 0.01)))) == []


def test_a_latch_is_a_probable_deadlock_only_when_every_worker_of_a_pool_is_a_parent():
    [top] = findings(stalled(61, workers_with_queued_children=5))
    assert "Every busy worker has children queued in its own pool" in top.story
    assert "futures" in top.needs
    assert kinds(stalled(61, workers_with_queued_children=4)) == ["stalled"]
    healthy = ExecutorSnapshot("billing", 1, busy=3, max_workers=5)
    assert kinds(merge([stalled(61, workers_with_queued_children=5), healthy, healthy])) == ["probable-deadlock"]


def test_what_keeps_itself_going_ranks_above_the_pools_that_it_jams():
    idle = server([Session(1, "app", "idle_in_transaction")])
    assert kinds(full_pool([1]), idle, stalled(9, deadlocked=True)) == ["deadlock", "connection-leak"]
    assert kinds(stalled(61), OperationSnapshot("charge", 1, repeats={"task-7": 100})) == ["retry-loop", "stalled"]


def test_a_rejection_a_stuck_task_and_failing_tasks_are_each_found():
    calm = ExecutorSnapshot("jobs", 1, max_workers=2)
    assert (
        "1 task refused in the last 10 s." in findings(replace(calm, rejected={"full": 1}), before=[calm])[0].evidence
    )
    assert kinds(replace(calm, rejected={"shutdown": 1}), before=[calm]) == []
    assert kinds(replace(calm, busy=1, oldest_running_at=NOW - 601)) == ["task-stuck"]
    assert kinds(replace(calm, finished={"ok": 69, "error": 31}), before=[calm]) == ["tasks-failing"]
    assert kinds(replace(calm, finished={"ok": 70, "error": 30, "cancelled": 99}), before=[calm]) == []
