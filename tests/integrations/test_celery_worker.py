"""A Celery worker's slots, tasks and subtasks, on real workers under `run`."""

import re
import signal
import sys
from functools import partial

import pytest
from celery import chain
from redis import Redis

from poolwatch.model.application import OUTCOMES
from tests.integrations.celery_staging import (
    PREFETCHED,
    SLOTS,
    celery_worker,
    stage_hung_tasks,
    stage_subtask_deadlock,
)
from tests.run.services import write_script
from tests.run.test_same_as_bare import assert_same
from tests.servers.processes import wait_until
from tests.servers.redis import redis_server

slow = partial(pytest.param, marks=pytest.mark.slow)
POOLS = ["prefork", "threads", "gevent", "solo", slow("eventlet")]


@pytest.fixture(scope="module")
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture
def start(redis, tmp_path):
    return partial(celery_worker, tmp_path, redis.url, results=redis.url)


def executor(seen, name):
    return seen.value(f"executor_{name}", pool="celery")


def outcomes(seen, operation=None):
    """The executor's, or an operation's, without the zeros."""
    name, labels = ("operation", {"operation": operation}) if operation else ("executor_tasks", {"pool": "celery"})
    counts = {one: seen.value(f"{name}_finished_total", outcome=one, **labels) for one in OUTCOMES}
    return {outcome: count for outcome, count in counts.items() if count}


def until_outcomes(worker, slots, **operations):
    expected = {None: slots, **operations}
    return worker.scrape_until(lambda seen: {name: outcomes(seen, name) for name in expected} == expected)


@pytest.mark.parametrize("pool", POOLS)
def test_outcomes_are_true_and_a_hung_worker_shows_as_one_stalled_executor(pool, start):
    slots = 1 if pool == "solo" else SLOTS
    # These pools stop taking tasks while they are full, so the rest stay in the broker.
    reserved = {"solo": 0, "gevent": 1, "eventlet": 1}.get(pool, PREFETCHED)
    with start(pool=pool) as worker:
        worker.send_tasks(10, "work")
        worker.send_tasks(200, "fail")
        for how in ("timeout", "ignore", "reject"):
            worker.send_tasks(1, "fail", how)
        worker.send_tasks(1, "retry", 5)
        worker.send_tasks(1, "retry", 2, 0, False)
        worker.send_tasks(1, "work", expires=-1)
        worker.send_tasks(3, "work", countdown=600)
        healthy = until_outcomes(
            worker,
            {"ok": 13, "error": 206, "timeout": 1, "cancelled": 3},
            work={"ok": 10},
            fail={"ok": 1, "error": 201, "timeout": 1},
            retry={"ok": 2, "error": 5, "cancelled": 2},
        )
        assert [executor(healthy, name) for name in ("workers_busy", "queue_size", "stalled_seconds")] == [0, 0, 0]
        assert (executor(healthy, "tasks_submitted_total"), executor(healthy, "nested_submits_total")) == (223, 0)
        assert healthy.value("operation_max_repeats", operation="retry") == 6
        assert healthy.value("operation_max_repeats", operation="fail") == 1

        worker.send_tasks(slots, "hang")
        worker.send_tasks(20, "work")
        worker.scrape_until(lambda seen: executor(seen, "stalled_seconds") > 1)
        hung = worker.until(workers_busy=slots, workers_max=slots, queue_size=reserved, utilization_ratio=1)
        assert hung.value("operation_in_progress", operation="hang") == slots
        assert (executor(hung, "deadlocked"), executor(hung, "workers_with_queued_children")) == (0, 0)
        assert [one.labels["pool"] for one in hung.series("executor_workers_busy")] == ["celery"]
        assert {one.labels["pool"] for one in hung.series("connection_pool_acquire_seconds_count")} == {
            "celery-results"
        }

        worker.release("hang")
        worker.until(workers_busy=0, queue_size=0, stalled_seconds=0, tasks_submitted_total=243 + slots)
        assert "poolwatch:" not in worker.log


def test_tasks_whose_child_is_killed_are_counted_once_with_the_reason(start):
    with start(worker_lost_wait=0.1) as worker:
        running = worker.send_tasks(SLOTS, "hang")
        worker.scrape_until(lambda seen: seen.value("operation_in_progress", operation="hang") == SLOTS)
        queued = worker.send_tasks(1, "work")
        worker.until(queue_size=1)
        worker.client.control.revoke(running + queued, terminate=True)
        until_outcomes(worker, {"cancelled": 3}, hang={"cancelled": 2}, work={})

        worker.send_tasks(1, "hang", soft_time_limit=0.2)
        until_outcomes(worker, {"cancelled": 3, "timeout": 1}, hang={"cancelled": 2, "timeout": 1})
        worker.send_tasks(1, "hang", time_limit=0.2)
        until_outcomes(worker, {"cancelled": 3, "timeout": 2}, hang={"cancelled": 2, "timeout": 2})

        worker.send_tasks(1, "die")
        worker.send_tasks(1, "die", "exit")
        worker.until(workers_busy=0, queue_size=0, workers=SLOTS, workers_max=SLOTS, tasks_submitted_total=7)
        expected = {"cancelled": 3, "timeout": 2, "error": 2}
        until_outcomes(worker, expected, hang={"cancelled": 2, "timeout": 2}, die={"error": 2})


def test_gevent_time_limits_and_termination(start):
    with start(pool="gevent") as worker:
        worker.send_tasks(1, "hang", time_limit=0.2)
        until_outcomes(worker, {"timeout": 1}, hang={"timeout": 1})
        running = worker.send_tasks(1, "hang")
        worker.until(workers_busy=1)
        worker.client.control.revoke(running, terminate=True)
        until_outcomes(worker, {"timeout": 1, "cancelled": 1}, hang={"timeout": 1, "cancelled": 1})


def test_totals_and_repeats_outlive_recycled_children(start):
    with start("--max-tasks-per-child=2") as worker:
        worker.send_tasks(1, "retry", 7)
        seen = until_outcomes(worker, {"ok": 1, "error": 7}, retry={"ok": 1, "error": 7})
        assert seen.value("operation_max_repeats", operation="retry") == 8


@pytest.mark.slow
def test_a_task_that_kills_its_child_and_is_redelivered_repeats(start):
    with start(task_acks_late=True, task_reject_on_worker_lost=True, worker_lost_wait=0.1) as worker:
        worker.send_tasks(1, "die")
        seen = worker.scrape_until(lambda seen: seen.value("operation_max_repeats", operation="die") >= 3)
        assert outcomes(seen, "die").keys() == {"error"}


@pytest.mark.parametrize(
    ("pool", "how", "behind", "is_proven"),
    [
        ("prefork", "get", 0, True),
        ("prefork", "get", 30, False),  # Another worker could take the subtasks from the broker.
        slow("prefork", "timeout", 0, False),
        ("threads", "group", 0, True),
        slow("gevent", "get", 0, False),  # It reserves only one of the two.
        slow("prefork", "group", 0, True),
        slow("prefork", "poll", 30, False),
        slow("threads", "get", 30, False),
    ],
)
def test_parents_that_fill_the_worker_show_and_only_proof_is_a_deadlock(pool, how, behind, is_proven, start):
    subtasks = SLOTS * (2 if how == "group" else 1)
    with start(pool=pool) as worker:
        stage_subtask_deadlock(worker, how, behind)
        worker.until(workers_with_queued_children=SLOTS, nested_submits_total=subtasks, nested_waits_total=SLOTS)
        since = executor(worker.scrape(), "stalled_seconds")
        seen = worker.scrape_until(lambda seen: executor(seen, "stalled_seconds") > since + 1)
        assert (executor(seen, "deadlocked"), executor(seen, "workers_with_queued_children")) == (is_proven, SLOTS)


@pytest.mark.slow
def test_a_time_limit_will_end_the_wait_so_it_is_no_deadlock(start):
    with start("--time-limit=600") as worker:
        stage_subtask_deadlock(worker)
        worker.until(workers_with_queued_children=SLOTS, nested_waits_total=SLOTS)
        since = executor(worker.scrape(), "stalled_seconds")
        seen = worker.scrape_until(lambda seen: executor(seen, "stalled_seconds") > since + 1)
        assert executor(seen, "deadlocked") == 0


def test_chains_and_waits_that_can_end_are_not_blamed(start):
    with start() as worker:
        chain(*(worker.client.signature("work", immutable=True) for _ in range(3))).delay()
        assert executor(until_outcomes(worker, {"ok": 3}, work={"ok": 3}), "nested_submits_total") == 0

        worker.send_tasks(1, "parent")  # One slot is free for its subtask.
        until_outcomes(worker, {"ok": 5}, parent={"ok": 1})
        worker.send_tasks(1, "parent", "forget")  # It hangs after its subtask has run.
        until_outcomes(worker, {"ok": 6})
        worker.send_tasks(1, "parent", "get", None, "elsewhere")
        worker.send_tasks(PREFETCHED + 5, "work")
        seen = worker.scrape_until(lambda seen: seen.value("broker_queue_size", queue=worker.queue) == 5)
        figures = ("nested_submits_total", "nested_waits_total", "workers_with_queued_children", "deadlocked")
        assert [executor(seen, name) for name in figures] == [2, 1, 0, 0]


def test_tasks_that_the_worker_forgets_on_reconnecting_leave_its_queue(tmp_path):
    with redis_server() as redis, celery_worker(tmp_path, redis.url) as worker:
        stage_hung_tasks(worker, behind=3)
        worker.until(queue_size=3)
        with Redis.from_url(redis.url) as admin:
            admin.client_kill_filter(_type="normal")
        worker.scrape_until(lambda seen: outcomes(seen) == {"cancelled": 3})
        worker.release("hang")
        seen = worker.until(workers_busy=0, queue_size=0)
        assert executor(seen, "tasks_submitted_total") == sum(outcomes(seen).values())


@pytest.mark.slow
def test_an_autoscaled_worker_is_full_only_at_its_maximum(start):
    with start("--autoscale=3,1") as worker:
        worker.until(workers=1, workers_max=3)
        worker.send_tasks(5, "hang")
        worker.until(workers=3, workers_busy=3, workers_max=3, queue_size=2)


@pytest.mark.slow
def test_spawned_children_record_their_tasks(start):
    with start(worker_pool_start_method="spawn") as worker:
        worker.send_tasks(3, "fail")
        until_outcomes(worker, {"error": 3}, fail={"error": 3})
        stage_subtask_deadlock(worker)
        worker.until(workers_busy=SLOTS, workers_max=SLOTS, workers_with_queued_children=SLOTS)


@pytest.mark.parametrize("pool", ["prefork", slow("threads"), slow("gevent"), slow("solo")])
def test_the_log_and_the_exit_status_are_as_without_poolwatch(pool, redis, tmp_path):
    def log_of(run):
        (folder := tmp_path / str(run)).mkdir()
        formats = {"worker_log_format": "%(funcName)s %(message)s", "worker_task_log_format": "%(message)s"}
        with celery_worker(folder, redis.url, pool=pool, run=run, **formats) as worker:
            worker.send_tasks(1, "fail", task_id="first")
            wait_until(lambda: "\nValueError" in worker.log, timeout=60)
            worker.send_tasks(1, "parent", task_id="second")  # With no backend for results, `get` raises.
            wait_until(lambda: "\nNotImplementedError" in worker.log)
            worker.process.send_signal(signal.SIGTERM)
            status = worker.process.wait(60)
            # Those lines are the banner's, with names, addresses and the time.
            return status, [line for line in worker.log.splitlines() if not re.match(r" ?-| +\.> ", line)]

    bare, watched = log_of(run=False), log_of(run=True)
    assert watched == bare
    assert any("in get" in line for line in bare[1])


def test_a_program_cannot_tell_from_celerys_functions_or_signals(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "0")  # Some defaults are sets.
    source = """
        import inspect, pickle, re, sys
        import celery
        print(sorted(name for name in sys.modules if name.startswith(("celery", "kombu", "billiard", "redis"))))
        import kombu
        from celery import result, signals
        from celery.app import amqp, trace
        from celery.worker import WorkController, consumer, request, state
        for owner in (
            trace, state, request.Request, WorkController, consumer.Consumer, consumer.Tasks, kombu.Producer,
            result.AsyncResult, result.ResultSet,
        ):
            for name, function in vars(owner).items():
                if inspect.isfunction(function) and function.__module__.startswith(("celery", "kombu")):
                    facts = (name, inspect.getfullargspec(function), function.__doc__)
                    facts += () if "<locals>" in function.__qualname__ else (pickle.dumps(function),)
                    print(re.sub("0x[0-9a-f]+", "", repr(facts)))
        print([(name, len(getattr(signals, name).receivers)) for name in signals.__all__])
    """
    assert_same([sys.executable, write_script(tmp_path, source)], tmp_path)
