import asyncio
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.databases.poller import Poller
from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.observation import Observation, Reading
from poolwatch.model.application import ApplicationSnapshot, OperationSnapshot
from poolwatch.model.database import DatabaseSnapshot, Down
from poolwatch.model.threads import ThreadStack
from poolwatch.monitor import databases, monitor
from poolwatch.web.status.report import report
from tests.diagnosis.snapshots import application, blocked_workers, full_pool, observed, pile_up
from tests.servers.processes import wait_until
from tests.status.looking import FixedTargets, kinds, showing, status, status_when

CALM = application(OperationSnapshot("checkout", 1))


def test_a_calm_application_that_nobody_looks_at_is_sampled_but_not_its_stacks_or_databases(impatient, monkeypatch):
    monkeypatch.setattr(monitor, "CALM_SECONDS", 0.05)
    reads = []

    async def snapshots(_, *__, detail=False, **___):
        return reads.append("detail") or [] if detail else []

    monkeypatch.setattr(FixedTargets, "snapshots", snapshots)
    with showing(lambda: reads.append("application") or CALM, stacks=lambda: reads.append("stacks") or []):
        wait_until(lambda: len(reads) > 5)
    assert set(reads) == {"application"}


def test_an_observation_is_the_same_after_a_trip_through_json_and_tells_the_time():
    seen = observed(blocked_workers("web", "main"), full_pool(range(1, 9)), pile_up(range(1, 9)))

    again = msgspec.json.decode(msgspec.json.encode(seen), type=Observation)

    assert report(again, diagnose(again)) == report(seen, diagnose(seen))
    assert Reading(time.monotonic()).clock_offset + time.monotonic() == pytest.approx(time.time(), abs=1)


def test_twenty_viewers_read_a_database_no_oftener_than_one_scraper(mysql, monkeypatch):
    reads, collect = [], Poller.collect
    monkeypatch.setattr(Poller, "collect", lambda *arguments: reads.append(1) or collect(*arguments))
    with poolwatch.serve("127.0.0.1:0", registry=CollectorRegistry(), db=mysql.monitor_url) as server:
        wait_until(lambda: reads)  # The endpoint tries each target once when it starts.
        began = time.monotonic()
        with ThreadPoolExecutor(20) as viewers:
            answers = list(viewers.map(lambda _: status_when(server, lambda one: one["window_seconds"] > 3), range(20)))
        assert len(reads) - 1 <= 1 + (time.monotonic() - began) // 5
    assert all(answer["databases"][0]["connections"] for answer in answers)


def test_the_first_answer_already_has_rates():
    with showing(lambda: CALM) as server:
        answer = status(server)
    assert answer["window_seconds"] >= monitor.FIRST_WINDOW_SECONDS
    assert answer["operations"][0]["per_second"] == 0
    assert answer["operations"][0]["p99_seconds"] is None


def test_the_readings_kept_cover_a_minute_in_bounded_memory():
    kept = []
    for step in range(1000):
        kept = monitor.worth_keeping([*kept, Reading(step * 1.5)])
    assert len(kept) < 20
    assert 60 <= kept[-1].at - kept[0].at < 75


def test_a_down_database_has_no_figures_rather_than_zeros():
    with showing(ApplicationSnapshot, DatabaseSnapshot("db", Down("refused", "no route"))) as server:
        answer = status(server)
    [db] = answer["databases"]
    assert answer["verdict"] == "critical"
    assert (db["connections"], db["lock_waiters"], db["slow_queries_running"]) == (None, {}, None)


def test_an_application_that_hangs_costs_one_thread_and_leaves_the_databases_in_view(impatient, monkeypatch):
    monkeypatch.setattr(monitor, "APPLICATION_TIMEOUT_SECONDS", 0.1)
    release, calls = threading.Event(), []
    with showing(lambda: (calls.append(1), release.wait(), CALM)[-1], pile_up(range(1, 9))) as server:
        assert kinds(status(server)) == ["lock-pile-up", "application-unread"]
        assert calls == [1]
        release.set()
        status_when(server, lambda answer: kinds(answer) == ["lock-pile-up"])


def test_a_database_that_stops_answering_does_not_hold_up_the_pools(monkeypatch):
    with showing(lambda: CALM, pile_up(range(1, 9))) as server:
        status(server)
        asked = []
        monkeypatch.setattr(FixedTargets, "snapshots", lambda *_, **__: asked.append(1) or asyncio.Event().wait())
        answer = status_when(server, lambda one: asked and one["databases_age_seconds"] > databases.REMEDY_SECONDS)
    assert (asked, kinds(answer)) == ([1], ["lock-pile-up"])


def test_stacks_that_were_read_behind_a_lock_go_with_it(impatient, monkeypatch):
    stuck = [ThreadStack(1, 1, "", "web", ("/app/shop.py:9 in read",), "/app/shop.py:9")]
    with showing(lambda: CALM, pile_up(range(1, 9)), stacks=lambda: stuck) as server:
        status_when(server, lambda answer: answer["threads"])

        async def released(*_, **__):
            return [DatabaseSnapshot("db")]

        monkeypatch.setattr(FixedTargets, "snapshots", released)
        assert status_when(server, lambda answer: not kinds(answer))["threads"] == []


def test_an_application_that_raises_is_blind_and_its_message_stays_out():
    def fail():
        raise RuntimeError("password=hunter2")

    with showing(fail) as server:
        answer = status(server)
    assert answer["verdict"] == "blind"
    assert "hunter2" not in str(answer)


@given(st.text(st.characters(), min_size=1, max_size=30))
def test_no_name_can_break_a_line_or_leave_its_backticks(name):
    def told(name):
        pool = full_pool([*range(1, 9), 812], name=name, site=f"x{name}x")
        looping = OperationSnapshot(name, 1, repeats={name: 500})
        db = pile_up(range(1, 9), table=name, user=name, alter=f"ALTER VIEW {name}", target=name)
        seen = observed(blocked_workers(name, name), pool, looping, db)
        answer = json.loads(json.dumps(report(seen, diagnose(seen))))
        return [
            text
            for one in answer["findings"]
            for text in (one["headline"], one["story"], *one["evidence"], *(step["text"] for step in one["steps"]))
        ]

    def outside_backticks(text):
        return re.sub(r"`(?:[^`\\]|\\.)*`", "", text)

    assert all(text.isprintable() for text in told(name))
    assert list(map(outside_backticks, told(name))) == list(map(outside_backticks, told("plain")))
