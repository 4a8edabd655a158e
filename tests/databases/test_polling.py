"""When a target is read, and what a scraper gets. The engine is scripted, so that a test decides how long it takes."""

import asyncio
import threading
import time
from dataclasses import dataclass, field

import pytest

from poolwatch.databases import poller
from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import QueryError, UnreachableError
from poolwatch.databases.target import Target, TaskTable
from poolwatch.databases.targets import Targets
from poolwatch.model.database import DatabaseSnapshot, Locks, LockWait, TaskTableSample
from poolwatch.runtime import single_flight
from tests.servers.processes import wait_until

JOBS = TaskTable("shop", "jobs", "status", "at", pending=("new",), interval_seconds=3600)


@dataclass
class Script:
    reads: list = field(default_factory=list)  # Whether each had detail.
    table_reads: int = 0
    logins: int = 0
    open: int = 0
    most_open: int = 0
    locks: Locks = field(default_factory=Locks)
    connections: int = 1
    login_error: Exception | None = None
    read_error: Exception | None = None
    table_error: Exception | None = None

    def __post_init__(self):
        self.may_answer, self.table_may_answer = threading.Event(), threading.Event()
        self.release()

    def release(self):
        self.may_answer.set()
        self.table_may_answer.set()


class ScriptedCollector:
    """It is also its own connections."""

    def __init__(self, target, script):
        self.name, self.script, self.collectors = target.name, script, Collectors(target.name)

    def connect(self):
        script = self.script
        script.logins += 1
        if script.login_error:
            raise script.login_error
        script.open += 1
        script.most_open = max(script.most_open, script.open)
        return self

    def snapshot(self, connection, *, detail=False):
        script = self.script
        script.reads.append(detail)
        script.may_answer.wait()
        if script.read_error:
            raise script.read_error
        figures = {"connections": script.connections, "connections_max": 100, "slow_queries": len(script.reads)}
        return DatabaseSnapshot(self.name, locks=script.locks, **figures)

    def task_table(self, connection, table):
        self.script.table_reads += 1
        self.script.table_may_answer.wait()
        if self.script.table_error:
            raise self.script.table_error
        return TaskTableSample(table.name, time.monotonic(), ())

    def close(self):
        self.script.open -= 1


@pytest.fixture
def watch(monkeypatch):
    targets, scripts = Targets(), {}
    monkeypatch.setattr(poller, "collector_for", lambda target: ScriptedCollector(target, scripts[target.name]))

    def watch(*names, **options):
        scripts.update({name: Script() for name in names})
        targets.replace(Target(name, "scripted", **options) for name in names)
        return targets, *scripts.values()

    yield watch
    for script in scripts.values():
        script.release()
    targets.close()
    wait_until(lambda: not any(script.open for script in scripts.values()))


def read(targets, **options):
    return asyncio.run(targets.snapshots(**{"timeout": 30, **options}))


def run_of(targets, name):
    return next((run for run in read(targets)[0].collectors if run.name == name), None)


def test_each_scrape_is_fresh_and_nothing_happens_between_them(watch):
    targets, script = watch("a")
    assert script.logins == 0
    assert [read(targets)[0].slow_queries for _ in range(3)] == [1, 2, 3]
    assert script.logins == 1


@pytest.mark.parametrize(
    ("join_seconds", "detail", "reads"), [(60, False, [False]), (0, False, [False, False]), (60, True, [False, True])]
)
def test_a_crowd_shares_the_read_in_flight_if_it_is_young_and_has_enough(
    watch, monkeypatch, join_seconds, detail, reads
):
    monkeypatch.setattr(single_flight, "JOIN_SECONDS", join_seconds)
    targets, script = watch("a")
    script.may_answer.clear()

    async def crowd():
        first = asyncio.create_task(targets.snapshots(timeout=30))
        await asyncio.to_thread(wait_until, lambda: script.reads)
        rest = [asyncio.create_task(targets.snapshots(timeout=30, detail=detail)) for _ in range(50)]
        await asyncio.sleep(0)
        script.may_answer.set()
        await first
        return await asyncio.gather(*rest)

    assert {snapshot.slow_queries for (snapshot,) in asyncio.run(crowd())} == {len(reads)}
    assert script.reads == reads


def test_a_hung_target_leaves_the_others_fresh_and_is_not_waited_for_twice(watch):
    targets, _, hung = watch("live", "hung")
    hung.may_answer.clear()
    live, silent = read(targets, timeout=4)
    assert (silent.down.reason, silent.connections) == ("timeout", None)
    assert live.slow_queries == 2  # The first reading grew stale during the wait.

    assert read(targets, timeout=3600)[1].down.reason == "timeout"
    assert len(hung.reads) == 1
    hung.release()
    wait_until(lambda: not read(targets)[1].down)


def test_a_target_is_read_again_if_it_grew_stale_beside_a_slow_collector(watch):
    targets, _ = watch("a")

    async def scrape():
        return await targets.snapshots(timeout=30, alongside=asyncio.create_task(asyncio.sleep(2)))

    assert asyncio.run(scrape())[0].slow_queries == 2


def test_a_bug_in_a_collector_is_one_target_down_and_shows_no_values(watch):
    targets, _, broken = watch("live", "broken")
    broken.read_error = KeyError("secret")
    live, down = read(targets)
    assert (live.down, down.down.reason) == (None, "error")
    assert "secret" not in down.down.detail
    broken.read_error = None
    assert not read(targets)[1].down


def test_a_reload_keeps_the_connections_of_unchanged_targets_and_closes_the_rest(watch):
    targets, kept, dropped = watch("kept", "dropped")
    read(targets)
    targets.replace([Target("kept", "scripted")])
    assert [snapshot.target for snapshot in read(targets)] == ["kept"]
    wait_until(lambda: dropped.open == 0)
    assert kept.logins == 1


def test_a_task_table_is_read_once_an_interval_and_never_holds_up_the_locks(watch):
    targets, script = watch("a", task_tables=(JOBS,))
    script.table_may_answer.clear()
    assert [(one.down, one.task_tables) for one in read(targets) + read(targets)] == [(None, ())] * 2
    script.release()
    wait_until(lambda: read(targets)[0].task_tables)
    read(targets)
    assert (script.table_reads, script.most_open) == (1, 2)


@pytest.mark.parametrize(
    ("locks", "skipped"),
    [
        (Locks({"metadata": 1}, waits=(LockWait("metadata", "shop", "Jobs", (1,), 1),)), True),
        (Locks({"row": 1}, waits=(LockWait("row", "shop", "jobs", (1,), 1),)), True),
        (Locks({"flush": 1}, waits=(LockWait("flush", "", "", (1,), 1),)), True),
        (Locks({"metadata": 1}), True),
        (Locks({"metadata": 1}, waits=(LockWait("metadata", "shop", "orders", (1,), 1),)), False),
    ],
)
def test_a_task_table_is_skipped_while_it_has_or_may_have_waiters(watch, locks, skipped):
    targets, script = watch("a", task_tables=(JOBS,))
    script.locks = locks
    assert wait_until(lambda: run_of(targets, "task_table:shop.jobs")).skipped == skipped
    assert script.table_reads == (not skipped)
    script.locks = Locks()
    wait_until(lambda: read(targets)[0].task_tables)


def test_a_task_table_that_fails_loses_its_figures_and_says_why(watch):
    targets, script = watch("a", task_tables=(TaskTable("shop", "jobs", "s", "t", interval_seconds=0),))
    wait_until(lambda: read(targets)[0].task_tables)
    script.table_error = QueryError("a full scan")
    wait_until(lambda: run_of(targets, "task_table:shop.jobs").detail == "a full scan")
    (snapshot,) = read(targets)
    assert (snapshot.down, snapshot.task_tables) == (None, ())


def test_renewing_the_login_beside_task_tables_never_takes_a_third_connection(watch, monkeypatch):
    monkeypatch.setattr(poller, "RENEW_SECONDS", 0)
    targets, script = watch("a", task_tables=(TaskTable("shop", "jobs", "s", "t", interval_seconds=0),))
    wait_until(lambda: read(targets) and script.logins > 20)
    assert script.most_open == 2


@pytest.mark.parametrize("trouble", [{"connections": 95}, {"locks": Locks({"row": 1})}])
def test_a_server_in_trouble_is_asked_for_no_new_login(watch, monkeypatch, trouble):
    monkeypatch.setattr(poller, "RENEW_SECONDS", 0)
    targets, script = watch("a")
    vars(script).update(trouble)
    for _ in range(20):
        read(targets)
    assert script.logins == 1


def test_a_server_that_always_has_waiters_still_gets_a_new_login_in_the_end(watch, monkeypatch):
    monkeypatch.setattr(poller, "RENEW_AMID_WAITERS_SECONDS", 0)
    targets, script = watch("a")
    script.locks = Locks({"user": 1})
    wait_until(lambda: read(targets) and script.logins > 1)


def test_an_account_allowed_one_connection_is_not_taken_for_revoked(watch, monkeypatch):
    monkeypatch.setattr(poller, "RENEW_SECONDS", 0)
    targets, script = watch("a")
    wait_until(lambda: read(targets) and script.logins > 1)
    script.login_error, before = UnreachableError("full", "max_user_connections"), script.logins
    wait_until(lambda: read(targets) and script.logins > before + 2)
    assert run_of(targets, "login").success
