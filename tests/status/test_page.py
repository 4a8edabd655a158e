"""The page, in a real browser."""

import re
import time
from dataclasses import replace
from itertools import count

import pytest
from playwright.sync_api import expect

from poolwatch.model.application import (
    ApplicationSnapshot,
    Checkout,
    ConnectionPoolSnapshot,
    ExecutorSnapshot,
    OperationSnapshot,
)
from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.database import Down, TaskStatus, TaskTableSample
from poolwatch.model.listeners import ListenerSnapshot
from tests.diagnosis.snapshots import NOW, application, blocked_workers, full_pool, pile_up, server, took
from tests.status.looking import opened_offline, save, showing, status

pytestmark = pytest.mark.usefixtures("impatient")

CALM = application(OperationSnapshot("checkout", 1))
READERS = range(1, 51)
MARKUP = "</script><img src=x onerror=\"document.title='run'\">`\\&amp;$style"


def incident(name=None):
    """The metadata-lock incident, with every name, key and statement replaced by `name` if there is one."""
    held = NOW - time.monotonic() + 20  # The builders count from NOW, and the endpoint from the real clock.
    pool = full_pool([*READERS, 812], name=name or "main", held=held, oldest_waiter_at=time.monotonic() - 8)
    workers = replace(blocked_workers(name or "web", pool.name), oldest_queued_at=None, stalled_since=None)
    keyed = OperationSnapshot(name or "charge", 1, repeats={name or "task-7": 3})
    tasks = TaskTableSample(name or "tasks", 0, (TaskStatus(name or "NEW", "pending", 1, 1),))
    names = {"table": name, "user": name, "alter": f"ALTER {name}", "target": name, "version": name} if name else {}
    return showing(lambda: application(workers, pool, keyed), pile_up(READERS, task_tables=(tasks,), **names))


def contrast(page, selector):
    """WCAG's ratio, between an element's text and the panel behind it."""

    def luminance(selector, style):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{style}")
        channels = [int(part) / 255 for part in colour.removeprefix("rgb(").removesuffix(")").split(",")]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in channels]
        return 0.05 + sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    pair = luminance(selector, "color"), luminance(".finding", "backgroundColor")
    return max(pair) / min(pair)


def test_the_cause_and_its_remedy_are_on_the_first_screen_in_any_theme_and_width(page):
    with incident() as endpoint:
        page.goto(endpoint.url)
        expect(page.locator("h2").first).to_contain_text("51 sessions on db wait for a metadata lock on shop.orders")
        expect(page).to_have_title("Critical · poolwatch")
        expect(page.get_by_label("Lock tree").locator("li li li")).to_contain_text("50 sessions")
        expect(page.get_by_label("Oldest checkouts")).to_contain_text("billing.py:41")
        backgrounds = set()
        for scheme, width in [("light", 1280), ("dark", 1280), ("dark", 360)]:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 720})
            expect(page.locator(".statement").first).to_be_in_viewport(ratio=1)
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width
            assert min(contrast(page, part) for part in (".story", ".evidence", ".loses", "th", "a")) >= 4.5
            backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

        page.get_by_role("button", name="Copy").first.click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        assert page.evaluate("() => navigator.clipboard.readText()") == "KILL QUERY 815;"
        expect(page.locator(".steps h3").first).to_have_text("Choose one, the cheapest first")


def test_names_keys_and_statements_stay_text_on_the_page_and_in_a_saved_incident(page, tmp_path):
    with incident(MARKUP) as endpoint:
        response = page.goto(endpoint.url)
        expect(page.locator(".story").first).to_contain_text(f"workers of {MARKUP} wait for pool {MARKUP};")
        expect(page.locator("section[aria-label]")).to_have_count(9)
        for section in page.locator("section[aria-label]").all():
            expect(section).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]

        page.get_by_label("Recent incidents").get_by_role("link").click()
        expect(page.get_by_label("Incident", exact=True)).to_contain_text(MARKUP)
        file = save(page, tmp_path)
    for scripts_run in (True, False):
        with opened_offline(page, file, java_script_enabled=scripts_run) as copy:
            for section in ("Incident", "Timeline", "Before and during", "Lock tree", "Most repeated keys"):
                expect(copy.get_by_label(section, exact=True)).to_contain_text(MARKUP)
            assert (copy.locator("img").count(), copy.locator("script").count()) == (0, 1)


def test_plots_build_up_and_a_selection_outlives_the_refreshes(page):
    began = time.monotonic()
    with showing(lambda: application(ExecutorSnapshot("jobs", 1, queued=int(time.monotonic() - began)))) as endpoint:
        page.goto(endpoint.url)
        page.get_by_label("Executors").locator("td code").select_text()
        expect(page.locator(".plot path")).to_have_attribute("d", re.compile("M.*L.*L"))
        assert page.evaluate("() => getSelection().toString()") == "jobs"


def test_ok_is_withdrawn_when_contact_is_lost_and_comes_back_with_it(page):
    with showing(lambda: CALM) as endpoint:
        page.goto(endpoint.url)
        expect(page.locator("h2")).to_contain_text("No problem found")
        expect(page.locator(".story")).to_contain_text("No database is watched")

        page.route("**/api/status", lambda route: route.abort())
        expect(page.get_by_role("alert")).to_contain_text("No contact with poolwatch")
        expect(page.get_by_text("No problem found")).to_have_count(0)
        expect(page).to_have_title("No contact · poolwatch")

        page.unroute("**/api/status")
        expect(page.locator("h2")).to_contain_text("No problem found")
        expect(page.locator("#contact")).to_be_hidden()


def test_silence_is_lost_contact_too(page):
    with showing(lambda: CALM) as endpoint:
        page.clock.install()
        page.goto(endpoint.url)
        expect(page.locator("h2")).to_contain_text("No problem found")
        unanswered = []
        page.route("**/api/status", lambda route: unanswered.append(route))
        page.clock.run_for(12_000)
        expect(page.get_by_role("alert")).to_contain_text("no answer")
        expect(page.get_by_text("No problem found")).to_have_count(0)
        for route in unanswered:
            route.abort()


@pytest.mark.parametrize(
    ("databases", "headline"),
    [([], "Nothing is being watched"), ([server(down=Down("login", "denied"))], "refuses poolwatch's login")],
)
def test_a_page_that_cannot_see_says_so(page, databases, headline):
    with showing(ApplicationSnapshot, *databases) as endpoint:
        page.goto(endpoint.url)
        expect(page.locator("h2")).to_contain_text(headline)
        expect(page).to_have_title("Cannot see · poolwatch")


def test_among_a_thousand_pools_the_one_in_trouble_comes_first(page):
    pools = [ExecutorSnapshot(f"pool-{number:03}", 1, deadlocked=number == 777) for number in range(1000)]
    with showing(lambda: application(*pools)) as endpoint:
        page.goto(endpoint.url)
        rows = page.get_by_label("Executors").locator("tbody tr")
        expect(rows).to_have_count(15)
        expect(rows.first).to_contain_text("pool-777")
        page.get_by_role("button", name="Show all 1,000").click()
        expect(rows).to_have_count(1000)


def test_behind_a_proxy_s_prefix_it_asks_for_nothing_outside_that_prefix(page):
    with showing(lambda: CALM) as endpoint:
        prefix, asked = f"{endpoint.url}/team/poolwatch/", []
        page.on("request", lambda request: asked.append(request.url))
        page.route(f"{prefix}**", lambda route: route.continue_(url=route.request.url.replace("/team/poolwatch", "")))
        page.goto(prefix)
        expect(page.locator("h2")).to_contain_text("No problem found")
        links = page.locator("nav a").evaluate_all("links => links.map(link => link.href)")
    assert all(url.startswith(prefix) for url in asked + links)


def test_a_control_keeps_its_meaning_its_focus_and_its_label(page):
    with incident() as endpoint:
        answer = status(endpoint)
        lock = answer["findings"][0]
        page.route("**/api/status", lambda route: route.fulfill(json=answer))
        page.goto(endpoint.url)
        cancel, terminate = (page.locator(f'[data-copy="{one}"]') for one in ("KILL QUERY 815;", "KILL 812;"))
        cancel.press("Enter")
        expect(cancel).to_have_text("Copied")

        answer["findings"].insert(0, {**lock, "kind": "database-full", "steps": []})
        expect(page.locator("[data-kind=database-full]")).to_be_visible()
        expect(cancel).to_be_focused()
        expect(cancel).to_have_text("Copied")

        page.evaluate("() => { performance.now = () => 1e9 }")  # So that the click below comes at once.
        del lock["steps"][0]
        expect(cancel).to_have_count(0)
        expect(page.locator(":focus")).to_have_count(0)
        page.keyboard.press("Enter")
        terminate.click()
        expect(terminate).to_contain_text("Just changed")
        assert page.evaluate("() => navigator.clipboard.readText()") == "KILL QUERY 815;"

        page.evaluate("() => { performance.now = () => 1e9 + 1500 }")
        terminate.click()
        expect(terminate).to_have_text("Copied")
        assert page.evaluate("() => navigator.clipboard.readText()") == "KILL 812;"


def test_with_no_contact_the_last_evidence_can_be_read_and_saved_and_the_reason_is_in_plain_words(page, tmp_path):
    with incident() as endpoint:
        page.goto(endpoint.url)
        expect(page.get_by_label("Lock tree")).to_be_visible()
        for answer, reason in [
            ({"body": "<html>Sign in</html>"}, "such as a proxy's login page"),
            ({"status": 502}, "answers with error 502"),
            ({"json": {"error": "elsewhere"}}, "something else answers"),
        ]:
            page.route("**/api/status", lambda route, _, answer=answer: route.fulfill(**answer))
            expect(page.get_by_role("alert")).to_contain_text(reason)
        page.unroute("**/api/status")
    expect(page.get_by_role("alert")).to_contain_text("it cannot be reached")
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)
    assert page.locator("main").evaluate("main => getComputedStyle(main).opacity") == "1"

    file = save(page, tmp_path)
    assert re.fullmatch(r"poolwatch-status-\d{8}T\d{6}Z\.html", file.name)
    with opened_offline(page, file) as copy:
        expect(copy.get_by_label("Lock tree")).to_contain_text("Session 812")
        expect(copy.locator("h2").first).to_contain_text("The status at")


def test_tables_show_bounds_queues_and_holders_and_keep_their_names_in_view_on_a_phone(page):
    runs = count()

    def snapshot():
        held = Checkout(time.monotonic() - 9, "/app/feed.py:7", None, "GET /feed", holder_has_ended=True)
        return application(
            OperationSnapshot("export", 1, duration=took((next(runs), 31))),
            OperationSnapshot("backup", 1, duration=took((next(runs), 900))),
            ListenerSnapshot("127.0.0.1:8000", 1, queued=3, capacity=128, oldest_queued_at=time.monotonic() - 2),
            BrokerQueueSnapshot("mail", 1, queued=12),
            BrokerQueueSnapshot("billing", 1, failure="it did not answer"),
            ConnectionPoolSnapshot("main", 1, in_use=1, checkouts=(held,)),
        )

    with showing(snapshot) as endpoint:
        page.set_viewport_size({"width": 360, "height": 720})
        page.goto(endpoint.url)
        operations = page.get_by_label("Operations")
        expect(operations.locator("tr", has_text="export")).to_contain_text("≤ 60 s≤ 60 s")
        expect(operations.locator("tr", has_text="backup")).to_contain_text("> 10 min> 10 min")
        assert 30 < status(endpoint)["operations"][1]["p99_seconds"] < 60
        expect(page.get_by_label("Listening sockets")).to_contain_text("3 / 128")
        expect(page.get_by_label("Broker queues").locator("tbody tr")).to_contain_text(["cannot be read", "mail12"])
        expect(page.get_by_label("Oldest checkouts")).to_contain_text("feed.py:7GET /feedhas ended")

        operations.locator("td").last.scroll_into_view_if_needed()
        assert operations.locator(".panel").evaluate("panel => panel.scrollLeft") > 200
        expect(operations.get_by_text("export")).to_be_in_viewport(ratio=1)
