"""The page, in a real browser."""

import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from poolwatch.model.application import ApplicationSnapshot, ExecutorSnapshot, OperationSnapshot
from poolwatch.model.database import Down, TaskStatus, TaskTableSample
from tests.diagnosis.snapshots import NOW, application, blocked_workers, full_pool, pile_up, server
from tests.servers.browser import chromium
from tests.status.looking import showing

pytestmark = pytest.mark.usefixtures("impatient")
expect.set_options(timeout=60_000)

CALM = application(OperationSnapshot("checkout", 1))
READERS = range(1, 51)
MARKUP = "<img src=x onerror=\"document.title='run'\">`\\&amp;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Failed to load" in message.text or errors.append(message.text))
        yield page
    assert errors == []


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
        assert page.evaluate("() => navigator.clipboard.readText()") == "KILL QUERY 815;"
        expect(page.locator(".steps h3").first).to_have_text("Choose one, the cheapest first")


def test_names_keys_and_statements_stay_text(page):
    with incident(MARKUP) as endpoint:
        response = page.goto(endpoint.url)
        expect(page.locator(".story").first).to_contain_text(f"workers of {MARKUP} wait for pool {MARKUP};")
        for section in page.locator("section[aria-label]").all():
            expect(section).to_contain_text(MARKUP)
        assert page.locator("section[aria-label]").count() == 8
        assert page.locator("img").count() == 0
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]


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
