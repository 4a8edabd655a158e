from dataclasses import replace

import pytest

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.findings import verdict
from poolwatch.diagnosis.observation import Reading
from poolwatch.model.application import EventLoopSnapshot, ExecutorSnapshot, OperationSnapshot, ProcessSnapshot
from poolwatch.model.database import CollectorRun, DatabaseSnapshot, Down, Source, TaskStatus, TaskTableSample
from poolwatch.model.listeners import ListenerSnapshot
from tests.diagnosis.snapshots import NOW, application, findings, kinds, observed, server, took

QUICK = OperationSnapshot("checkout", 1, duration=took((1000, 0.1)), finished={"ok": 1000})


def after(*, slow=0, failed=0):
    """QUICK, a hundred runs later."""
    duration = QUICK.duration + took((100 - slow, 0.1), (slow, 6))
    return replace(QUICK, duration=duration, finished={"ok": 1100 - failed, "timeout": failed})


def tasks(phase, seconds):
    return server(task_tables=(TaskTableSample("shop.tasks", NOW, (TaskStatus("X", phase, 3, seconds),)),))


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        ([], "nothing-watched"),
        ([ProcessSnapshot("", 1, read_at=NOW), replace(QUICK, members=0)], "nothing-watched"),
        ([QUICK, ProcessSnapshot("", 4, read_at=NOW - 11)], "stale-worker"),
        ([QUICK, ProcessSnapshot("", 1, read_at=NOW, unshared=True)], "one-worker-only"),
        ([DatabaseSnapshot("db", Down("login", "Access denied"))], "database-down"),
        ([server(sources=(Source("sessions", "sessions", available=False),))], "database-partly-seen"),
        ([server(collectors=(CollectorRun("locks", False, 0),))], "database-partly-seen"),
        ([server(collectors=(CollectorRun("locks", True, 0, skipped=True),))], "database-partly-seen"),
    ],
)
def test_what_cannot_be_seen_is_never_ok(parts, kind):
    assert kinds(*parts) == [kind]
    assert verdict(findings(*parts)) == "blind"


@pytest.mark.parametrize("reason", ["refused", "timeout", "full"])
def test_a_database_outage_comes_before_its_symptoms(reason):
    found = findings(after(failed=90), DatabaseSnapshot("db", Down(reason, "")), before=[QUICK])
    assert [(one.kind, one.severity) for one in found] == [
        ("database-down", "critical"),
        ("operation-failing", "critical"),
    ]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (after(slow=1), []),
        (after(slow=2), ["operation-slow"]),
        (after(slow=2, failed=5), ["operation-slow"]),
        (after(slow=6, failed=6), ["operation-slow-and-failing"]),
        (after(failed=30), []),
        (after(failed=31), ["operation-failing"]),
        (replace(QUICK, in_progress=40, oldest_at=NOW - 6), ["operation-slow"]),
        (replace(QUICK, repeats={"a": 99}), []),
        (replace(QUICK, repeats={"a": 100}), ["retry-loop"]),
    ],
)
def test_operations_cross_the_alerts_thresholds(now, expected):
    assert kinds(now, before=[QUICK]) == expected


def test_work_that_has_always_been_slow_is_only_noted_until_it_is_stuck():
    export = OperationSnapshot("export", 1, duration=took((50, 15)), in_progress=1, oldest_at=NOW - 12)
    assert kinds(export, before=[replace(export, duration=took((45, 15)))]) == ["operation-long"]
    assert kinds(replace(export, oldest_at=NOW - 601)) == ["operation-stuck"]


@pytest.mark.parametrize(
    ("ok", "failed", "failed_lately", "expected"),
    [(6, 3, 3, []), (4, 5, 5, ["warning"]), (0, 10, 10, ["critical"]), (0, 30, 0, ["warning"]), (9, 30, 0, [])],
)
def test_failures_are_critical_only_while_they_are_many_and_go_on(ok, failed, failed_lately, expected):
    totals = ({}, {"error": failed - failed_lately}, {"ok": ok, "error": failed})
    readings = [
        Reading(NOW - age, application(OperationSnapshot("refund", 1, finished=finished)))
        for age, finished in zip((60, 14, 0), totals, strict=True)
    ]
    assert [one.severity for one in diagnose(replace(observed(), readings=readings))] == expected


def test_failures_from_before_the_window_are_not_held_against_an_operation():
    broken = OperationSnapshot("refund", 1, finished={"error": 30})
    assert kinds(broken, before=[broken], seconds=1) == []


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([ExecutorSnapshot("jobs", 1, submitted=1)], ["nothing-watched"]),
        ([server()], ["nothing-watched"]),
        ([ExecutorSnapshot("jobs", 1, busy=1)], []),
        ([ListenerSnapshot(":8000", 1, queued=0), EventLoopSnapshot("main", 1)], ["nothing-watched"]),
        ([ListenerSnapshot(":8000", 1, queued=0, executor="gunicorn")], []),
        ([ListenerSnapshot(":8000", 1, queued=0), ProcessSnapshot("", 1, read_at=NOW, records_requests=True)], []),
        ([QUICK, ProcessSnapshot("", 1, read_at=NOW, unwatched=("RQ",))], ["workers-unwatched"]),
    ],
)
def test_under_run_ok_needs_evidence_of_the_programs_work(parts, expected):
    found = findings(*parts, before=parts, under_run=True)
    assert [one.kind for one in found] == expected
    assert "poolwatch run" not in str(found)


@pytest.mark.parametrize(
    ("at_the_limit", "beyond", "kind"),
    [
        (
            server(connections=85, connections_max=100),
            server(connections=86, connections_max=100),
            "database-nearly-full",
        ),
        (server(slow_queries_running=10), server(slow_queries_running=11), "slow-queries"),
        (*(server(core_table_slow_queries_running={("a", "b"): running}) for running in (0, 1)), "slow-queries"),
        (*(server(oldest_idle_transaction_seconds=age) for age in (300, 301)), "idle-transaction"),
        (server(oldest_ddl_seconds=600), server(oldest_ddl_seconds=601), "long-ddl"),
        (tasks("working", 600), tasks("working", 601), "task-table-stuck"),
        (tasks("pending", 600), tasks("pending", 601), "task-table-backlog"),
        (*(EventLoopSnapshot("main", 1, blocked_since=NOW - age) for age in (1, 1.1)), "event-loop-blocked"),
    ],
)
def test_the_rest_are_silent_at_their_threshold_and_found_beyond_it(at_the_limit, beyond, kind):
    assert verdict(findings(at_the_limit)) == "ok"
    assert kinds(beyond) == [kind]
