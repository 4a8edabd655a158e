"""Which findings make an incident, and what is kept of it. The clock is simulated."""

import json
import logging
import random
import re
import threading
from dataclasses import replace

import pytest

from poolwatch.diagnosis.diagnose import diagnose
from poolwatch.diagnosis.findings import Finding
from poolwatch.diagnosis.observation import DatabaseReading, Observation, Reading
from poolwatch.model.application import ExecutorSnapshot, OperationSnapshot
from poolwatch.monitor import monitor
from poolwatch.monitor.archive import Archive
from poolwatch.monitor.incident_files import MAX_BYTES, MAX_INCIDENTS
from poolwatch.monitor.monitor import Diagnosis
from poolwatch.monitor.recorder import Recorder
from poolwatch.monitor.recording import MAX_CHANGES, MAX_POINTS
from poolwatch.monitor.service import service_name
from poolwatch.web.status.report import describe
from tests.diagnosis.snapshots import application, full_pool, observed, pile_up
from tests.servers.http import get, scrape
from tests.servers.processes import wait_until
from tests.status.looking import showing

EPOCH = 1_800_000_000
STALL = Finding("stalled", "warning", "cause", "executor", "web", "Stalled", "", [], site="/app/billing.py:41")
LOCK = Finding("lock-pile-up", "critical", "cause", "database", "db", "Locked", "", [], site="/app/report.py:7")
CHRONIC = Finding("task-table-backlog", "warning", "cause", "database", "db", "Not taken", "", [])


class Simulation:
    def __init__(self, directory=None):
        self.archive = Archive(directory)
        self.recorder = Recorder(self.archive, "shop", describe)
        self.now = 0

    def passes(self, seconds, *findings, queued=0, step=2, parts=(), failure=""):
        for _ in range(seconds // step):
            executor = ExecutorSnapshot("web", 1, queued=queued)
            reading = Reading(self.now, application(executor, *parts), failure, clock_offset=EPOCH)
            seen = Observation([reading], DatabaseReading((), reading, self.now))
            self.recorder.record(Diagnosis(seen, findings, [EPOCH] * len(findings)))
            self.now += step

    def incidents(self):
        return [json.loads(self.archive.get(one.id)) for one in reversed(self.archive.summaries())]

    def spans(self):
        return [(one.kind, one.start - EPOCH, one.end - EPOCH, one.state) for one in self.archive.summaries()[::-1]]


@pytest.fixture
def simulation():
    simulation = Simulation()
    yield simulation
    simulation.recorder.close()


def test_a_finding_that_flaps_makes_one_incident_and_two_lines(simulation, caplog):
    for _ in range(100):
        simulation.passes(4, STALL)
        simulation.passes(50)
    assert simulation.archive.summaries()[0].state != "closed"
    simulation.passes(20)
    simulation.recorder.close()

    [incident] = simulation.incidents()
    assert simulation.spans() == [("stalled", 0, 5348, "closed")]
    assert (len(incident["changes"]), incident["changes_omitted"]) == (MAX_CHANGES, 200 - MAX_CHANGES)
    assert max(len(one["points"]) for one in incident["series"]) <= MAX_POINTS
    assert caplog.messages == [
        f"poolwatch incident {incident['summary']['id']} {event}: warning stalled in executor `web`, at `billing.py:41`"
        for event in ("opened", "closed after 89 min")
    ]


def test_it_keeps_the_worst_moment_the_deepest_cause_and_the_minutes_before(simulation):
    simulation.passes(600, queued=1)
    simulation.passes(10, STALL, queued=50)
    simulation.passes(10, LOCK, replace(STALL, role="effect"), queued=900)
    simulation.passes(10, LOCK, replace(STALL, role="effect"), queued=20)
    simulation.passes(30, replace(STALL, site=""), queued=99)
    simulation.passes(70)

    [incident] = simulation.incidents()
    assert simulation.spans() == [("lock-pile-up", 600, 658, "closed")]
    assert (incident["summary"]["site"], incident["summary"]["severity"]) == (LOCK.site, "critical")
    assert [one["executors"][0]["queue_size"] for one in incident["evidence"]] == [900, 50]
    assert [[one["kind"] for one in change["findings"]] for change in incident["changes"]] == [
        ["stalled"],
        ["lock-pile-up", "stalled"],
        ["stalled"],
        [],
    ]
    [queue] = (one["points"] for one in incident["series"] if one["figure"] == "queue_size")
    assert (queue[0], max(value for _, value in queue)) == ([EPOCH + 420, 1], 900)


def test_it_is_not_named_for_what_turned_out_to_be_a_symptom(simulation):
    loop = Finding("event-loop-blocked", "critical", "cause", "event_loop", "main", "Blocked", "", [])
    simulation.passes(4, loop)
    simulation.passes(4, STALL, replace(loop, role="effect"))
    simulation.passes(4, loop)
    assert simulation.archive.summaries()[0].kind == "stalled"


def test_a_deeper_cause_is_logged_before_the_incident_closes(simulation, caplog):
    simulation.passes(4, STALL)
    simulation.passes(40, LOCK, replace(STALL, role="effect"))
    wait_until(lambda: len(caplog.messages) == 2)
    assert caplog.messages[1].endswith("has a deeper cause: critical lock-pile-up in database `db`, at `report.py:7`")


def test_it_lasts_from_the_first_wait_until_only_figures_linger(simulation):
    slow = Finding("operation-slow", "warning", "cause", "operation", "pay", "Slow", "", [])
    simulation.passes(100)
    simulation.passes(4, slow, parts=[OperationSnapshot("pay", 1, in_progress=1, oldest_at=92)])
    simulation.passes(10, LOCK, replace(slow, role="effect", began_with="Locked"))
    simulation.passes(60, replace(slow, began_with="Locked"))
    simulation.passes(70)
    assert simulation.spans() == [("lock-pile-up", 92, 112, "closed")]


def test_a_chronic_finding_does_not_swallow_the_outages_that_come_later(simulation):
    for _ in range(2):
        simulation.passes(1000, CHRONIC)
        simulation.passes(20, CHRONIC, LOCK)
    simulation.passes(100, CHRONIC)

    assert simulation.spans()[1:] == [("lock-pile-up", 1000, 1018, "closed"), ("lock-pile-up", 2020, 2038, "closed")]
    assert [one["evidence"][0]["findings"][0]["kind"] for one in simulation.incidents()] == [
        CHRONIC.kind,
        *[LOCK.kind] * 2,
    ]


def test_what_shows_up_as_a_long_incident_ends_is_part_of_it(simulation):
    simulation.passes(600, LOCK)
    simulation.passes(20, replace(STALL, kind="draining"))
    assert simulation.spans() == [("lock-pile-up", 0, 600, "open")]


def test_an_incident_does_not_close_while_the_application_cannot_be_read(simulation):
    blind = Finding("application-unread", "blind", "risk", "poolwatch", "", "Unread", "", [])
    simulation.passes(10, STALL)
    simulation.passes(300, blind, failure="it did not answer")
    simulation.passes(10, STALL)

    [incident] = simulation.incidents()
    assert [change["verdict"] for change in incident["changes"]] == ["warning", "blind", "warning"]


def test_a_risk_is_no_incident_and_a_calm_endpoint_records_nothing(simulation, impatient, monkeypatch):
    simulation.passes(100, replace(STALL, role="risk"))
    assert simulation.spans() == []

    samples, records = [], []
    monkeypatch.setattr(monitor, "CALM_SECONDS", 0.02)
    monkeypatch.setattr(Recorder, "record", records.append)
    with showing(lambda: samples.append(1) or application(OperationSnapshot("checkout", 1))):
        wait_until(lambda: len(samples) > 5)
    assert records == []


def test_a_week_of_incidents_stays_within_the_bounds(tmp_path):
    simulation, chance = Simulation(tmp_path), random.Random(1)
    crowd = [ExecutorSnapshot(f"{number}{'é' * 190}", 1, queued=1) for number in range(300)]
    wordy = [replace(STALL, kind=f"kind-{number}", story="x" * 50_000, headline="y" * 5000) for number in range(30)]
    for hour in range(7 * 24):
        simulation.now = hour * 3600
        for _ in range(4 if hour % 48 == 47 else 0):
            simulation.passes(30, *chance.sample(wordy, 6), step=30, parts=crowd)
        simulation.passes(60, STALL, step=30)
        simulation.passes(90, step=30)
        simulation.archive.flush(60)

    kept, files = simulation.archive.summaries(), list(tmp_path.iterdir())
    sizes = [len(simulation.archive.get(one.id)) for one in kept]
    assert kept[0].start == EPOCH + (7 * 24 - 1) * 3600
    assert len(kept) == len(files) == MAX_INCIDENTS
    assert 300_000 < max(sizes) < 1_200_000
    assert sum(sizes) == sum(file.stat().st_size for file in files) <= MAX_BYTES


def test_no_statement_key_or_address_reaches_the_log_or_the_metrics(impatient, caplog):
    looping = OperationSnapshot("charge\nforged line", 1, repeats={"secret-key": 500})
    db = pile_up(range(1, 9), alter="ALTER TABLE secret_statement ADD x INT")
    for parts, databases, secret in [([looping], [], "secret-key"), ([full_pool([812])], [db], "secret_statement")]:
        with showing(lambda parts=parts: application(*parts), *databases) as server:
            assert secret in get(f"{server.url}/api/status")
            metrics = scrape(f"{server.url}/metrics")
            wait_until(lambda: json.loads(get(f"{server.url}/api/incidents"))["incidents"])
        assert metrics.series("finding", role="cause")
        assert not re.search(r"secret|192\.0\.2", metrics.text + caplog.text)
    assert [message.split()[3] for message in caplog.messages] == ["opened:", "interrupted"] * 2
    assert all(message.isprintable() for message in caplog.messages)


def test_a_log_that_blocks_does_not_stop_the_recorder(simulation, monkeypatch):
    release, handler = threading.Event(), logging.Handler()
    handler.emit = lambda record: release.wait()
    monkeypatch.setattr(logging.getLogger("poolwatch.monitor.recorder"), "handlers", [handler])
    try:
        simulation.passes(10, STALL)
        simulation.passes(70)
        assert simulation.spans() == [("stalled", 0, 8, "closed")]
    finally:
        release.set()


def test_a_name_that_is_not_utf_8_is_recorded(simulation):
    seen = observed(full_pool(range(1, 9), site="/app/bill\udcffing.py:41"))
    findings = diagnose(seen)
    simulation.recorder.record(Diagnosis(seen, findings, [EPOCH] * len(findings)))
    assert simulation.archive.summaries()[0].site == "/app/bill?ing.py:41"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/bin/gunicorn shop:app", "gunicorn"),
        ("python3 /srv/worker.py --password hunter2", "worker.py"),
        ("python -m uvicorn shop:app", "uvicorn"),
        ("python -c hunter2", "python"),
    ],
)
def test_a_service_is_named_for_its_program_unless_opentelemetry_names_it(monkeypatch, command, name):
    monkeypatch.delenv("OTEL_SERVICE_NAME", raising=False)
    assert service_name(command.split()) == name
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    assert service_name(command.split()) == "shop"
