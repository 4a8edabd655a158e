import re
from dataclasses import replace

import pytest

from poolwatch.model.application import Checkout, ConnectionPoolSnapshot, OperationSnapshot
from poolwatch.model.database import Session
from tests.diagnosis.snapshots import NOW, findings, full_pool, kinds, server, took

IDS = range(1, 11)
CALM = ConnectionPoolSnapshot(
    "main", 1, acquire=took((100_000, 0.001)), hold=took((100_000, 0.02)), busy_seconds=2000, max_size=10
)


def in_state(state, statement=""):
    return server([Session(one, "app", state, 20, statement) for one in IDS])


def crowded(hold_seconds):
    """CALM, after ten seconds with every connection in use."""
    holds = round(100 / hold_seconds)
    return replace(
        CALM,
        acquire=CALM.acquire + took((holds, 1.5)),
        hold=CALM.hold + took((holds, hold_seconds)),
        busy_seconds=2100,
        saturated_seconds=10,
        in_use=10,
        utilization=1.0,
        waiters=30,
        oldest_waiter_at=NOW - 1.5,
    )


def test_long_holds_that_are_running_queries_mean_a_slow_database():
    [top] = findings(full_pool(IDS), in_state("active", "SELECT SUM(total) FROM orders"))
    assert top.kind == "slow-database"
    assert "The commonest, on 10, is `SELECT SUM(total) FROM orders`." in top.evidence


@pytest.mark.parametrize("state", ["idle", "idle_in_transaction"])
def test_long_holds_that_are_idle_mean_a_leak_at_the_line_that_took_them(state):
    [top] = findings(full_pool(IDS), in_state(state))
    assert top.kind == "connection-leak"
    assert "Checked out at `billing.py:41` (10)." in top.evidence


def test_brief_holds_mean_a_small_pool():
    assert kinds(crowded(0.02), before=[CALM]) == ["pool-too-small"]


def test_brief_holds_that_grew_tenfold_do_not_blame_the_size():
    [top] = findings(crowded(0.2), before=[CALM])
    assert top.kind == "slower-holds"
    assert re.search("held for 200 ms, against the usual 2[01] ms", top.story)


@pytest.mark.parametrize(
    ("databases", "missing"), [((), "watch it with `--db`"), ([in_state("unknown")], "an account that sees them")]
)
def test_without_the_sessions_it_says_what_it_would_need(databases, missing):
    [top] = findings(full_pool(IDS), *databases)
    assert top.kind == "long-holds"
    assert missing in top.needs


def test_the_operation_that_holds_the_connections_is_named_and_older_ones_are_not():
    pool = full_pool(IDS)
    pool = replace(pool, checkouts=tuple(replace(one, operation="export") for one in pool.checkouts))
    quick = took((100, 0.1))
    stream = OperationSnapshot("stream", 1, in_progress=3, oldest_at=NOW - 4, duration=quick)
    export = OperationSnapshot("export", 1, in_progress=10, oldest_at=NOW - 21, duration=quick)
    [top] = findings(pool, stream, export)
    assert top.story.endswith("Most are held by operation `export`.")


def test_waiters_at_a_pool_with_room_mean_slow_connecting():
    assert kinds(replace(CALM, waiters=3, oldest_waiter_at=NOW - 4, utilization=0.0)) == ["slow-connect"]


def test_a_pool_that_has_recovered_blames_nothing_that_it_holds_now():
    after = replace(full_pool([1], waiters=0, oldest_waiter_at=None), max_size=10, utilization=0.1)
    assert kinds(replace(after, timeouts=4, saturated_seconds=5), in_state("idle"), before=[after]) == [
        "pool-was-short"
    ]


def test_one_forgotten_connection_is_found_among_busy_ones():
    pool = full_pool(IDS, held=2, waiters=0, oldest_waiter_at=None, max_size=100, utilization=0.1)
    old = Checkout(NOW - 601, "cron.py:7", pool.checkouts[0].session)
    pool = replace(pool, checkouts=(old, *pool.checkouts[1:]), oldest_checkout_at=old.since)
    [top] = findings(pool, server([Session(one, "app", "active" if one > 1 else "idle") for one in IDS]))

    assert (top.kind, top.role) == ("connection-leak", "risk")
    assert "Checked out at `cron.py:7` (1)." in top.evidence


@pytest.mark.parametrize(("waited", "expected"), [(1, []), (1.1, ["warning"]), (3, ["warning"]), (3.1, ["critical"])])
def test_a_wait_counts_from_one_second_and_is_critical_from_three(waited, expected):
    assert [one.severity for one in findings(full_pool(IDS, oldest_waiter_at=NOW - waited))] == expected


@pytest.mark.parametrize(
    ("mean_in_use", "seconds", "expected"), [(6, 60, []), (7, 60, ["warning"]), (9, 60, ["warning"]), (9, 1, [])]
)
def test_saturation_is_judged_by_the_mean_and_not_by_one_busy_moment(mean_in_use, seconds, expected):
    busy = replace(CALM, in_use=10, utilization=1.0, busy_seconds=2000 + mean_in_use * seconds)
    assert [one.severity for one in findings(busy, before=[CALM], seconds=seconds)] == expected
