"""Causes, symptoms and excuses, from what stuck work waits for."""

from dataclasses import replace

import pytest

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.findings import verdict
from poolwatch.model.application import ConnectionPoolSnapshot, EventLoopSnapshot, ExecutorSnapshot, OperationSnapshot
from poolwatch.model.database import Session
from poolwatch.model.listeners import ListenerSnapshot
from poolwatch.model.merging import merge
from poolwatch.model.threads import ThreadStack, Wait
from tests.diagnosis.snapshots import ADDRESS, NOW, findings, full_pool, kinds, observed, pile_up, server, took
from tests.diagnosis.test_executors import stalled, swamped

PAYMENTS = Wait("socket", "payments", "192.0.2.9:443", 5000, silent_seconds=90)


def stacks(count, wait, *, pool="billing", site="/srv/billing.py:41", first=1, **fields):
    fields = {"since": NOW - 95, **fields}
    return [ThreadStack(7, first + n, "", pool, (f"{site} in f",), site, wait, **fields) for n in range(count)]


def test_alike_waits_are_grouped_and_the_advice_is_for_the_largest():
    workers = stacks(18, PAYMENTS) + stacks(2, Wait("computation"), site="/srv/pdf.py:3", first=100)
    [top] = findings(stalled(61), stacks=workers)
    assert top.story.startswith("18 of 20 busy workers wait for `payments:443`, at `billing.py:41` (process 7). No")
    assert top.site == "/srv/billing.py:41"
    assert "Restore `payments:443`" in top.steps[0].text


@pytest.mark.parametrize("history", [took(), took((500, 0.01))], ids=["since the start", "after quick tasks"])
@pytest.mark.parametrize(
    ("wait", "expected"), [(PAYMENTS, "critical"), (Wait("lock"), "critical"), (Wait("idle"), "ok")]
)
def test_workers_that_all_hang_are_trouble_with_nothing_queued_and_consumers_are_not(history, wait, expected):
    pool = ExecutorSnapshot("billing", 1, run=history, busy=4, max_workers=4, utilization=1, oldest_running_at=NOW - 95)
    assert verdict(findings(pool, stacks=stacks(4, wait))) == expected


@pytest.mark.parametrize("wait", ["child", "computation", "sleep"])
def test_a_batch_of_long_jobs_is_no_trouble_until_new_work_queues_behind_it(wait):
    batch, workers = stalled(200, submitted=14, utilization=1), stacks(5, Wait(wait))
    assert verdict(findings(batch, before=[batch], stacks=workers)) == "ok"
    assert kinds(batch, before=[replace(batch, submitted=9)], stacks=workers) == ["stalled"]


def test_hung_workers_are_not_called_more_traffic():
    before = swamped(5, arrivals=300)
    assert kinds(replace(before, submitted=before.submitted + 99, stalled_since=NOW - 6), before=[before]) == [
        "backlog"
    ]


def test_a_burst_that_has_drained_is_not_a_flood():
    calm = ExecutorSnapshot("jobs", 1, max_workers=2, run=took((100, 0.1)))
    assert kinds(replace(calm, rejected={"full": 9}), before=[calm]) == ["burst"]


def test_a_queue_that_will_soon_be_full_warns_and_one_that_refuses_most_is_critical():
    before = replace(swamped(1, arrivals=240, capacity=1000), oldest_queued_at=NOW - 4, queue_fullness=0.1)
    filling = replace(swamped(5, arrivals=240, capacity=1000), oldest_queued_at=NOW - 4, queue_fullness=0.2)
    [top] = findings(filling, before=[before], seconds=4)
    assert (top.severity, "full in about 20 s" in top.story) == ("warning", True)
    assert verdict(findings(replace(filling, rejected={"full": 2000}), before=[before], seconds=4)) == "critical"


def test_a_table_lock_is_the_one_cause_of_a_server_whose_threads_wait_on_it_through_no_pool():
    db = pile_up(range(1, 4), seconds=15)
    db = replace(db, sessions={id: replace(one, client_port=6000 + id) for id, one in db.sessions.items()})
    workers = [
        replace(stack, wait=Wait("socket", "", ADDRESS, 6000 + stack.ident, 15), operation="GET /")
        for stack in stacks(3, Wait(), pool="gunicorn")
    ]
    web = replace(stalled(15, busy=3, max_workers=3, queued=20, run=took((99, 0.01))), name="gunicorn")
    route = OperationSnapshot("GET /", 1, duration=took((99, 0.01)), in_progress=3, oldest_at=NOW - 15)
    listener = ListenerSnapshot(":8000", 1, 20, 2048, NOW - 15, executor="gunicorn")

    cause, *effects = findings(db, web, route, listener, stacks=workers)

    assert (cause.kind, cause.severity) == ("lock-pile-up", "critical")
    assert cause.story.startswith("3 of 3 workers of `gunicorn` are taken, with 20 requests queued for 15 s.")
    assert [one.role for one in effects] == ["effect"] * 2
    assert "restart" not in str([one.steps for one in effects])
    assert (cause.site, effects[0].site) == ("", "/srv/billing.py:41")

    # gunicorn kills them at its timeout, and their replacements have yet to start.
    restarting = replace(web, busy=0)
    later = diagnose(observed(db, restarting, listener), [cause, *effects])
    assert [(one.link, one.role) for one in later] == [("database", "cause"), ("executor", "effect")]
    [backlog] = diagnose(observed(restarting, listener), later)
    assert f"which has ended: {cause.headline}" in backlog.story


def test_a_failing_route_is_no_symptom_of_an_unrelated_queue_and_comes_first():
    route = OperationSnapshot("GET /pay", 1)
    broken = replace(route, finished={"error": 50}, errors={"KeyError": 48, "ValueError": 2})
    scene = {"arrivals": 100, "flood": 4000}
    found = findings(swamped(10, **scene), broken, before=[swamped(9, **scene), route], seconds=1)
    assert [(one.kind, one.role) for one in found] == [("operation-failing", "cause"), ("draining", "cause")]
    assert "most with `KeyError`" in found[0].story


def test_a_retry_loops_failures_are_its_symptom():
    task = OperationSnapshot("charge", 1)
    looping = replace(task, finished={"error": 200}, repeats={"task-7": 200})
    assert [one.role for one in findings(looping, before=[task])] == ["cause", "effect"]


def test_a_route_that_a_pool_refuses_is_that_pools_symptom():
    route = OperationSnapshot("GET /pay", 1)
    starved = replace(route, finished={"error": 50}, starved_by={"main": 50})
    assert [one.role for one in findings(full_pool(range(9)), starved, before=[route])] == ["cause", "effect"]


def held_by(wait, *, holders=range(1, 11), site="/srv/chat.py:9", **fields):
    pool = full_pool(range(1, 11), **fields)
    checkouts = tuple(replace(one, holder=(7, holder)) for one, holder in zip(pool.checkouts, holders, strict=True))
    return replace(pool, checkouts=checkouts), stacks(10, wait, pool="", site=site, operation="GET /chat")


@pytest.mark.parametrize(
    ("wait", "holders", "kind"),
    [
        (PAYMENTS, range(1, 11), "connection-leak"),
        (Wait("socket", "", ADDRESS), range(1, 11), "slow-database"),
        (Wait("pool", "main"), range(1, 11), "nested-checkout"),
        (Wait("sleep"), [1] * 10, "connection-leak"),
    ],
)
def test_what_the_holders_do_says_why_connections_do_not_come_back(wait, holders, kind):
    pool, holding = held_by(wait, holders=holders)
    [top] = findings(pool, stacks=holding)
    assert top.kind == kind
    assert "taken at `billing.py:41` by `GET /chat`" in top.story


def test_threads_that_wait_for_connections_whose_holders_wait_for_threads_are_one_cycle():
    pool, holding = held_by(Wait("worker", "anyio"))
    threads = replace(stalled(20, workers_waiting_for={"main": 5}), name="anyio")
    found = findings(pool, threads, stacks=holding + stacks(5, Wait("pool", "main"), pool="anyio", first=50))
    assert [(one.kind, one.role) for one in found] == [("pool-executor-cycle", "cause"), ("stalled", "effect")]


def test_an_http_pools_leak_gets_advice_about_responses_and_none_about_sessions():
    pool = full_pool(range(3), serves="http")
    ended = tuple(replace(one, session=None, holder_has_ended=True) for one in pool.checkouts)
    [top] = findings(replace(pool, checkouts=ended))
    assert "Close each response" in top.steps[0].text
    assert "session" not in str(top)


def test_an_idle_copy_of_a_pool_does_not_make_a_full_one_look_roomy():
    full = full_pool(range(15), max_of_the_busy=15)
    [top] = findings(merge([full, full, ConnectionPoolSnapshot("main", 1, max_size=15)]))
    assert top.evidence[0].startswith("30 of 30 connections in use")


def test_a_full_database_is_critical_and_says_who_fills_it():
    sessions = [Session(one, "app", "idle", program="shop", host="192.0.2.7") for one in range(96)]
    db = server(sessions, connections=97, connections_max=97, session_counts={("app", "idle"): 96})
    ours = ConnectionPoolSnapshot("default", 1, idle=96, max_size=None, address=ADDRESS, open_by_site={"v.py:3": 96})
    [top] = findings(db, ours)
    assert (top.kind, top.severity, top.site) == ("database-full", "critical", "v.py:3")
    assert top.evidence == ("By program: 96 of `shop`.", "By client: 96 of `192.0.2.7`.")
    assert "No pool bounds them" in top.steps[0].text


def test_a_p99_is_told_as_its_bucket():
    pool = replace(full_pool(range(3), waiters=0, oldest_waiter_at=None), acquire=took((50, 30.01)))
    [top] = findings(pool, before=[replace(pool, acquire=took())])
    assert "The p99 wait is between 30 s and 60 s." in top.evidence


@pytest.mark.parametrize(("wait", "streams"), [(Wait("event"), False), (Wait("idle"), False), (PAYMENTS, True)])
def test_long_polls_and_streams_are_only_noted_however_long_they_last(wait, streams):
    route = OperationSnapshot("GET /events", 1, in_progress=9, oldest_at=NOW - 900)
    runs = stacks(9, wait, pool="", operation="GET /events", is_streaming=streams)
    assert kinds(route, stacks=runs) == ["operation-long"]


def test_a_route_that_has_hung_since_the_start_is_stuck():
    route = OperationSnapshot("GET /pay", 1, in_progress=9, oldest_at=NOW - 21)
    assert kinds(route, stacks=stacks(9, PAYMENTS, pool="", operation="GET /pay")) == ["operation-stuck"]


def test_those_that_wait_for_a_lock_are_told_who_else_stands_still():
    waiters = stacks(5, Wait("lock"))
    sender = stacks(1, PAYMENTS, pool="", site="/srv/flush.py:9", first=100)
    [top] = findings(stalled(61), stacks=waiters + sender)
    assert "Its holder may be a thread that waits for `payments:443`, at `flush.py:9`" in top.story
    [top] = findings(stalled(61), stacks=waiters + [replace(one, wait=Wait("lock")) for one in sender])
    assert "at `flush.py:9`, and none has moved, so they may be deadlocked" in top.story


def test_a_line_in_an_installed_package_keeps_its_package():
    [top] = findings(stalled(61), stacks=stacks(5, PAYMENTS, site="/venv/site-packages/wagtail/models/sites.py:27"))
    assert "at `wagtail/models/sites.py:27`" in top.story


def test_a_locked_sqlite_file_is_the_one_cause_of_a_loop_that_waits_in_a_finalizer():
    workers = stacks(3, Wait("busy"), site="/srv/database.py:238")
    frames = ("/lib/asyncio/base_events.py:1923 in _run_once",)
    main = ThreadStack(7, 99, "MainThread", "", frames, wait=Wait("lock"), loop="main")
    pool = stalled(9, busy=3, max_workers=3, run=took((99, 0.01)))
    loop = EventLoopSnapshot("main", 1, blocked_since=NOW - 8)
    found = findings(pool, loop, before=[pool, loop], stacks=[*workers, main])
    assert [(one.link, one.role) for one in found] == [("executor", "cause"), ("event_loop", "effect")]
    assert (found[0].severity, found[0].site) == ("critical", "/srv/database.py:238")


def test_a_loop_that_imports_is_starting_which_is_neither_an_incident_nor_health():
    main = stacks(1, Wait("import"), pool="", loop="main")
    [top] = findings(EventLoopSnapshot("main", 1, blocked_since=NOW - 8), stacks=main)
    assert (top.severity, top.is_trouble) == ("blind", False)
