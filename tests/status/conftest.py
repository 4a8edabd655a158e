import pytest
from playwright.sync_api import expect

from poolwatch.monitor import databases, monitor
from tests.servers.browser import chromium

expect.set_options(timeout=60_000)


@pytest.fixture
def impatient(monkeypatch):
    """So that a test need not sit out the endpoint's intervals."""
    for interval in ("REFRESH_SECONDS", "FIRST_WINDOW_SECONDS"):
        monkeypatch.setattr(monitor, interval, 0.2)
    for interval in ("VIEWED_SECONDS", "TROUBLE_SECONDS", "REMEDY_SECONDS"):
        monkeypatch.setattr(databases, interval, 0.2)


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
