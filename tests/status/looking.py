"""Stages a scene, and reads its status as a person's browser would."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.config.targets import parse_db
from poolwatch.databases.targets import Targets
from poolwatch.demo.scenes import staged
from poolwatch.monitor.sources import Sources
from poolwatch.web.server import Server
from tests.servers.http import get
from tests.servers.processes import wait_until


def status(server):
    return json.loads(get(f"{server.url}/api/status", timeout=60))


def status_when(server, condition):
    last = None

    def arrived():
        nonlocal last
        return condition(last := status(server))

    try:
        wait_until(arrived, timeout=90, interval=0.3)
    except AssertionError:
        raise AssertionError(f"the findings stayed at {last['findings']}") from None
    return last


def kinds(answer):
    return [finding["kind"] for finding in answer["findings"]]


@contextmanager
def scene(name, database=None):
    """Yields the stage, which has not begun, and its endpoint."""
    registry = CollectorRegistry()
    with staged(name, registry=registry, db=database and parse_db(database.app_url)) as stage:
        targets = [stage.scratch.inside(parse_db(f"db={database.monitor_url}"))] if database else []
        with poolwatch.serve("127.0.0.1:0", registry=registry, db=targets) as server:
            yield stage, server


class FixedTargets(Targets):
    def __init__(self, *snapshots):
        super().__init__()
        self.fixed = list(snapshots)

    @property
    def names(self):
        return [one.target for one in self.fixed]

    def __contains__(self, name):
        return name in self.names

    async def snapshots(self, *_, **__):
        return self.fixed


def showing(application, *databases, stacks=list):
    """An endpoint for whatever the function `application` returns, and these snapshots of databases."""
    return Server(
        Sources(FixedTargets(*databases), SimpleNamespace(snapshot=application, stacks=stacks), CollectorRegistry()),
        "127.0.0.1:0",
    )


def save(page, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file


@contextmanager
def opened_offline(page, file, **options):
    """The file in another window, where it must ask for nothing else and raise no error."""
    complaints = []
    with page.context.browser.new_context(offline=True, **options) as context:
        copy = context.new_page()
        copy.on("request", lambda request: request.url == file.as_uri() or complaints.append(request.url))
        copy.on("console", lambda message: complaints.append(message.text))
        copy.on("pageerror", complaints.append)
        copy.goto(file.as_uri())
        yield copy
    assert complaints == []
