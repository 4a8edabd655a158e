"""Real incidents, as someone meets them in a browser: while they last, and afterwards."""

import json
import os
import re
import signal
import socket
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from poolwatch.web.status.runbooks import RUNBOOKS, runbooks_html
from tests.run.services import environment, under_run
from tests.servers.http import get, scrape
from tests.servers.processes import free_port, running, wait_until
from tests.status.looking import opened_offline, save, scene

# Its two workers stall on line 5 for as long as a file is there.
SHOP = """\
import os, threading, time
from concurrent.futures import ThreadPoolExecutor

def charge(card):
    gate.wait()

gate, pool = threading.Event(), ThreadPoolExecutor(2, "billing")
while True:
    gate.clear() if os.path.exists("stall") else gate.set()
    pool.submit(charge, "secret-card")
    time.sleep(0.2)
"""


@contextmanager
def shop(folder):
    """Yields the program, the endpoint's URL and its log."""
    (folder / "shop.py").write_text(SHOP)
    port, log = free_port(), folder / "log"
    command = [*under_run(port, f"--incidents.directory={folder}/incidents"), sys.executable, "shop.py"]
    with running(command, log, cwd=folder, env=environment(folder)) as program:
        url = f"http://127.0.0.1:{port}"
        wait_until(
            lambda: scrape(f"{url}/metrics").series("executor_run_seconds_count"), ignoring=OSError, interval=0.2
        )
        yield program, url, log


def assert_tells_of_the_stall(page):
    summary = page.get_by_label("Incident", exact=True)
    expect(summary).to_contain_text("shop.py:5")
    expect(summary).to_contain_text(f"shop.py on {socket.gethostname()}")
    expect(page.locator("mark").first).to_have_text("shop.py:5 in charge")
    expect(page.get_by_label("Before and during")).to_contain_text("executor: queue")
    assert "secret-card" not in page.content()


def test_a_stall_that_nobody_watched_and_sigkill_cut_short_is_there_after_the_restart(page, tmp_path):
    with shop(tmp_path) as (program, url, log):
        (tmp_path / "stall").touch()
        wait_until(lambda: re.search(r"incident \S+ opened: .* at `shop.py:5`", log.read_text()), timeout=90)
        assert scrape(f"{url}/metrics").series("finding", role="cause", site="shop.py:5")
        wait_until(lambda: list(tmp_path.glob("incidents/incident-*")))
        os.killpg(program.pid, signal.SIGKILL)

    (tmp_path / "stall").unlink()
    with shop(tmp_path) as (_, url, _):
        page.goto(url)
        expect(page.locator("h2")).to_contain_text("No problem found")
        expect(page.get_by_label("Recent incidents")).to_contain_text("poolwatch stopped before it closed")
        page.get_by_label("Recent incidents").get_by_role("link").click()
        assert_tells_of_the_stall(page)
        (fetched := tmp_path / "fetched.html").write_text(get(page.url))
        saved = save(page, tmp_path)

    assert re.fullmatch(r"poolwatch-incident-\d{8}T\d{6}Z-\w{4}\.html", saved.name)
    for file in (saved, fetched):
        with opened_offline(page, file) as copy:
            assert_tells_of_the_stall(copy)
            copy.get_by_role("button", name=re.compile(r"Show all \d+ frames")).first.click()
            expect(copy.locator(".frames").first).to_contain_text("in _bootstrap")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_stall_of_20_s_that_nobody_watched_closes_and_can_be_read_afterwards(page, tmp_path):
    with shop(tmp_path) as (_, url, log):
        (tmp_path / "stall").touch()
        wait_until(
            lambda: scrape(f"{url}/metrics").value("executor_oldest_running_seconds") > 20, timeout=90, interval=1
        )
        (tmp_path / "stall").unlink()
        wait_until(lambda: "closed after" in log.read_text(), timeout=240, interval=1)
        assert [line.endswith("at `shop.py:5`") for line in log.read_text().splitlines()] == [True, True]

        page.goto(url)
        expect(page.locator("h2")).to_contain_text("No problem found")
        page.get_by_label("Recent incidents").get_by_role("link").click()
        assert_tells_of_the_stall(page)
        saved = save(page, tmp_path)
    with opened_offline(page, saved) as copy:
        assert_tells_of_the_stall(copy)
    with shop(tmp_path) as (_, url, _):
        assert [one["state"] for one in json.loads(get(f"{url}/api/incidents"))["incidents"]] == ["closed"]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("engine", ["mysql", "postgresql"])
def test_a_pile_up_leads_to_its_threads_and_runbook_ends_with_the_copied_remedy_and_is_kept(
    page, request, tmp_path, engine
):
    database = request.getfixturevalue(engine)
    with scene("metadata-lock", database) as (stage, server):
        stage.begin()
        page.goto(server.url)
        lock = page.locator("[data-kind=lock-pile-up]")
        expect(lock).to_contain_text(re.compile(r"checked out at metadata_lock\.py:\d+"))
        expect(lock.locator("time")).to_be_visible()
        lock.get_by_role("button", name=re.compile(r"Show its \d+ threads")).click()
        expect(lock.locator("mark", has_text="shop.py:").first).to_be_visible()
        with page.context.new_page() as runbook:
            runbook.goto(lock.get_by_role("link", name="Runbook").evaluate("link => link.href"))
            expect(runbook.locator(":target")).to_have_text("MetadataLockPileUp")

        lock.get_by_role("button", name="Copy").first.press("Enter")
        expect(lock.get_by_role("button", name="Copied")).to_be_focused()
        database.execute(page.evaluate("() => navigator.clipboard.readText()"))
        expect(lock).to_have_count(0)

        page.get_by_label("Recent incidents").get_by_role("link", name="wait for a metadata lock").click()
        expect(page.get_by_label("Timeline")).to_be_visible()
        saved = save(page, tmp_path)
    with opened_offline(page, saved) as copy:
        expect(copy.get_by_label("Incident", exact=True)).to_contain_text(re.compile(r"at metadata_lock\.py:\d+"))
        expect(copy.get_by_label("Lock tree")).to_contain_text(f"Session {stage.root_session}")
        expect(copy.get_by_role("button", name="Copy")).to_have_count(0)
    assert "s3cret" not in saved.read_text()


def test_every_runbook_that_a_finding_names_is_there_and_links_only_to_others():
    html = runbooks_html()
    anchors = set(re.findall(r'<h2 id="(\w+)"', html))
    assert {name.lower() for name in RUNBOOKS.values()} <= anchors
    assert {link.removeprefix("#") for link in re.findall(r'href="(?!https:)([^"]*)"', html)} <= anchors
