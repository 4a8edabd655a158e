"""The incidents that need no server, side by side. Nobody looks at a page until its incident is under way."""

import time
from contextlib import ExitStack
from functools import partial

import pytest

from poolwatch.api.registries import trackers_for
from tests.servers.processes import wait_until
from tests.status.looking import kinds, scene, status, status_when


def age(since):
    return 0 if since is None else time.monotonic() - since


def backed_up(app, seconds=5.5):
    return age(app.executors[0].oldest_queued_at) > seconds


def stands_still(app):
    return age(app.executors[0].stalled_since) > 10.5


def exports_fill_the_pool(app):
    pool = app.connection_pools[0]
    return age(pool.oldest_waiter_at) > 1 and age(pool.oldest_checkout_at) > 7


# For each: how to know, without the page, that it is under way; the true cause; and words that name it.
INCIDENTS = {
    "retry-loop": (lambda app: any(one.max_repeats >= 100 for one in app.operations), "retry-loop", "Key `task-"),
    # The monitor needs two readings from after the flood, and while calm it takes one every 5 s.
    "queue-backlog/draining": (partial(backed_up, seconds=12), "draining", "will be empty in about"),
    "queue-backlog/slower-tasks": (backed_up, "slower-tasks", "would keep up"),
    "hidden-tail": (exports_fill_the_pool, "long-holds", "by `export`"),
    "nested-deadlock": (lambda app: app.executors[0].deadlocked, "deadlock", "will not recover"),
    "queue-backlog": (backed_up, "more-traffic", "slower tasks are not the cause"),
    "retry-loop/hung-calls": (stands_still, "stalled", "No task has ended"),
    "nested-deadlock/latch": (stands_still, "probable-deadlock", "children queued in its own pool"),
}
QUIET = {
    "healthy": [],
    "queue-backlog/burst": [],
    "nested-deadlock/latent": ["nested-submit"],
    "hidden-tail/healthy-export": ["operation-long"],
}


@pytest.fixture(scope="module")
def scenes():
    with ExitStack() as stack:
        running = {name: stack.enter_context(scene(name)) for name in [*INCIDENTS, *QUIET, "nested-deadlock/only-slow"]}
        for name in ("queue-backlog", "queue-backlog/slower-tasks", "queue-backlog/draining", "retry-loop/hung-calls"):
            least = 3 if name.startswith("retry") else 40  # A calm spell, as any real service has had.
            wait_until(lambda: snapshot(running[name]).executors[0].run.count >= least, timeout=90)  # noqa: B023
        for stage, _ in running.values():
            stage.begin()
        yield running


def snapshot(running):
    return trackers_for(running[0].registry).snapshot()


def test_a_burst_is_no_finding_while_it_is_queued(scenes):
    burst = scenes["queue-backlog/burst"]
    wait_until(lambda: snapshot(burst).executors[0].queued > 150, timeout=90)
    assert kinds(status(burst[1])) == []


@pytest.mark.parametrize("name", INCIDENTS)
def test_the_very_first_answer_has_the_true_cause_on_top(scenes, name):
    under_way, kind, words = INCIDENTS[name]
    wait_until(lambda: under_way(snapshot(scenes[name])), timeout=90, interval=0.1)
    top = status(scenes[name][1])["findings"][0]

    assert top["kind"] == kind
    assert words in top["story"]
    assert top["steps"]


def test_the_route_that_suffers_from_the_hidden_tail_is_a_symptom(scenes):
    answer = status_when(scenes["hidden-tail"][1], lambda answer: "operation-slow-and-failing" in kinds(answer))
    failing = answer["findings"][kinds(answer).index("operation-slow-and-failing")]
    assert (failing["subject"], failing["role"]) == ("checkout", "effect")
    assert "browse" not in [finding["subject"] for finding in answer["findings"]]


def test_a_pool_that_is_only_slow_is_neither_deadlocked_nor_stalled(scenes):
    slow = scenes["nested-deadlock/only-slow"]
    assert snapshot(slow).executors[0].saturated_seconds > 0
    assert set(kinds(status(slow[1]))) <= {"nested-submit", "slower-tasks"}


@pytest.mark.parametrize("name", QUIET)
def test_the_controls_are_ok(scenes, name):
    if name == "hidden-tail/healthy-export":
        wait_until(
            lambda: any(one.duration.seconds > 14 for one in snapshot(scenes[name]).operations if one.name == "export"),
            timeout=90,
        )
    answer = status(scenes[name][1])
    assert (answer["verdict"], kinds(answer)) == ("ok", QUIET[name])
