"""--incidents.directory, and the format of its files."""

import json
import re
import resource
import shutil
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.errors import ConfigError
from poolwatch.model.incidents import Incident
from poolwatch.monitor.archive import Archive
from poolwatch.monitor.incident_files import MAX_BYTES, MAX_INCIDENTS

# Written by the first release that kept incidents. Never regenerate it: every later one must open it.
[VERSION_1] = Path(__file__).parent.glob("version_1/incident-*.json")


def incident(number, **changes):
    sample = msgspec.json.decode(VERSION_1.read_bytes(), type=Incident)
    return replace(sample, summary=replace(sample.summary, id=f"20270101T000000Z-{number:04}", start=number, **changes))


def write(folder, *incidents):
    archive = Archive(folder)
    for one in incidents:
        archive.put(one)
        archive.flush(60)
    return archive


def starts(folder):
    return [one.start for one in Archive(folder).summaries()]


def test_a_file_of_version_1_opens(page, tmp_path):
    shutil.copy(VERSION_1, tmp_path)
    with poolwatch.serve("127.0.0.1:0", registry=CollectorRegistry(), incidents_directory=tmp_path) as server:
        page.goto(server.url)
        page.get_by_label("Recent incidents").get_by_role("link").click()
        expect(page.get_by_label("Incident", exact=True)).to_contain_text("wait for a metadata lock")
        expect(page.get_by_label("Lock tree")).to_contain_text("ALTER TABLE orders")
        expect(page.get_by_label("Timeline")).to_contain_text("No problem found")
        expect(page.get_by_label("Before and during")).to_contain_text("lock waiters")
        expect(page.locator("mark").first).to_contain_text(re.compile(r"\.py:\d+ in "))


def test_files_are_the_owners_alone_and_an_open_incident_comes_back_as_interrupted(tmp_path):
    folder = tmp_path / "new/incidents"
    write(folder, incident(1, state="closed"), incident(2, state="open"))

    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]
    assert [one.state for one in Archive(folder).summaries()] == ["interrupted", "closed"]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (VERSION_1.read_bytes()[:500], "truncated"),
        (b"\xff\0", "malformed"),
        (b'{"version": 1}', "missing required field"),
        (b'{"version": 2}', "its format is version 2"),
    ],
    ids=["cut short", "not JSON", "incomplete", "newer"],
)
def test_a_file_that_cannot_be_read_is_named_and_costs_no_other(tmp_path, caplog, content, why):
    write(tmp_path, incident(1), incident(3))
    (damaged := tmp_path / "incident-20270101T000000Z-0002.json").write_bytes(content)

    assert starts(tmp_path) == [3, 1]
    assert re.search(f"{damaged.name}: .*{why}", caplog.text)
    assert damaged.read_bytes() == content


def test_a_write_that_fails_midway_loses_nothing_and_is_logged_once(tmp_path, caplog):
    archive = write(tmp_path, incident(1, severity="warning"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for one in (incident(1, severity="critical"), incident(2)):
            archive.put(one)
            archive.flush(60)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert json.loads(archive.get(incident(1).summary.id))["summary"]["severity"] == "critical"
    assert caplog.text.count("incidents are only in memory") == 1
    archive.put(incident(2))
    archive.flush(60)
    assert starts(tmp_path) == [2, 1]


def test_the_oldest_go_across_restarts_with_any_draft_but_never_the_users_files(tmp_path):
    for name in ("incident-notes.json", ".incident-x1y2"):
        (tmp_path / name).write_text("{")
    write(tmp_path, *map(incident, range(MAX_INCIDENTS)))
    write(tmp_path, incident(MAX_INCIDENTS))

    assert starts(tmp_path) == list(range(MAX_INCIDENTS, 0, -1))
    assert [path.name for path in tmp_path.iterdir() if "2027" not in path.name] == ["incident-notes.json"]


def test_large_incidents_are_bounded_by_their_size_in_memory_and_on_disk(tmp_path):
    archive = write(tmp_path, *(incident(number, headline="x" * (MAX_BYTES // 8)) for number in range(9)))
    assert [one.start for one in archive.summaries()] == starts(tmp_path) == [8, 7, 6, 5, 4, 3, 2]
    assert len(list(tmp_path.iterdir())) == 7


def test_a_file_in_place_of_the_directory_is_one_clear_error(tmp_path):
    (file := tmp_path / "incidents").touch()
    with pytest.raises(ConfigError, match=f"cannot keep incidents in {file}: it is not a directory"):
        poolwatch.serve("127.0.0.1:0", registry=CollectorRegistry(), incidents_directory=file)
