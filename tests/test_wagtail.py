"""Wagtail's project template on gunicorn and PostgreSQL, under `poolwatch run`. Wagtail is fetched each time."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.library.connection_pools import django_settings
from tests.run.services import NOT_UP_YET, Program, environment, under_run
from tests.servers.http import get
from tests.servers.postgresql import postgresql_server
from tests.servers.processes import free_port, running, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

WORKERS, VISITORS = 3, 12
PAGES = ("/", "/admin/login/", "/search/?query=home")
VIEW = """\
import time
from pathlib import Path

from django.db import connection, transaction
from django.http import HttpResponse
from wagtail.models import Page


def hold(request):
    with transaction.atomic():
        Page.objects.count()
        while not Path("gate").exists():
            time.sleep(0.1)
        return HttpResponse(str(connection.connection.info.backend_pid))
"""
ROUTE = """
from mysite.views import hold

urlpatterns.insert(0, path("hold/", hold))
"""
# Django imports the views on a worker's first request. On a busy machine that one is slow enough for a true warning.
WARM_UP = "\nimport mysite.urls\n"
SESSIONS_ON_PAGES = "SELECT pid FROM pg_locks WHERE relation = 'wagtailcore_page'::regclass AND granted = {}"


@pytest.fixture
def database():
    """A server of its own, since the site fills it with tables."""
    with postgresql_server() as server:
        yield server


@pytest.fixture
def site(database, tmp_path):
    programs, uv = tmp_path / "venv/bin", (sys.executable, "-m", "uv")
    subprocess.run([*uv, "venv", f"--python={sys.executable}", programs.parent], check=True)
    packages = ("wagtail", "gunicorn", "psycopg[binary]")
    subprocess.run([*uv, "pip", "install", f"--python={programs}/python", *packages], check=True)

    subprocess.run([programs / "wagtail", "start", "mysite", tmp_path], check=True)
    databases = {"default": django_settings(database.app_url)}
    settings = f"DATABASES = {databases}\nWAGTAIL_ENABLE_UPDATE_CHECK = False\n"
    (tmp_path / "mysite/settings/local.py").write_text(settings)
    (tmp_path / "mysite/views.py").write_text(VIEW)
    with open(tmp_path / "mysite/wsgi.py", "a") as wsgi:
        wsgi.write(WARM_UP)
    with open(tmp_path / "mysite/urls.py", "a") as urls:
        urls.write(ROUTE)
    subprocess.run([programs / "python", "manage.py", "migrate", "--verbosity=0"], cwd=tmp_path, check=True)

    port, endpoint_port = free_port(), free_port()
    command = [*under_run(endpoint_port, f"--db=main={database.monitor_url}"), programs / "gunicorn", "mysite.wsgi"]
    # By default the master would kill the holder after 30 s, which ends the outage.
    command += [f"--workers={WORKERS}", f"--bind=127.0.0.1:{port}", "--timeout=300", "--no-control-socket"]
    with running(command, tmp_path / "log", cwd=tmp_path, env=environment(tmp_path)) as process:
        yield Program(process, tmp_path, endpoint_port, port)


def status_when(site, condition):
    """The first status of which the condition holds."""
    last = None

    def holds():
        nonlocal last
        last = json.loads(get(f"{site.endpoint}/api/status"))
        return condition(last)

    try:
        wait_until(holds, interval=0.5, ignoring=NOT_UP_YET, timeout=90)
    except AssertionError as error:
        error.add_note(f"{json.dumps(last and last['findings'], indent=2)}\n{site.log}")
        raise
    return last


def idle(status):
    workers = [(one["workers_busy"], one["workers_max"]) for one in status["executors"] if one["name"] == "gunicorn"]
    return workers == [(0, WORKERS)] and status["processes"]["count"] >= WORKERS


def assert_nothing_found(site):
    status = status_when(site, idle)
    assert (status["verdict"], status["findings"]) == ("ok", [])


def piled_up(status):
    """The database is read less often than the workers, so the stall may show before the whole of its cause."""
    kinds = {one["kind"] for one in status["findings"]}
    waiters = sum(one["lock_waiters"]["metadata"] for one in status["databases"])
    return {"stalled", "lock-pile-up"} <= kinds and waiters == WORKERS and status["verdict"] == "critical"


def test_nothing_is_found_at_rest_and_a_migration_behind_a_views_transaction_is_one_cause(site, database):
    def sessions(granted):
        return [pid for (pid,) in database.execute(SESSIONS_ON_PAGES.format(granted))]

    assert_nothing_found(site)
    assert {site.request(page)[0] for page in PAGES * 10} == {200}
    assert_nothing_found(site)

    with ThreadPoolExecutor(1) as migrations, closing(site.send("/hold/")) as holder:
        try:
            (root,) = wait_until(lambda: sessions(granted=True))
            migration = migrations.submit(database.execute, "ALTER TABLE wagtailcore_page ADD note text", user="app")
            wait_until(lambda: sessions(granted=False))
            with site.sending("/", VISITORS):
                status = status_when(site, piled_up)
        finally:
            site.release("gate")
        assert int(holder.getresponse().read()) == root
        migration.result()

    causes = [one for one in status["findings"] if one["role"] == "cause"]
    assert [(one["kind"], one["severity"]) for one in causes] == [("lock-pile-up", "critical")], json.dumps(causes)
    for part in (
        f"{WORKERS} of {WORKERS} workers of `gunicorn`",
        f"{VISITORS - (WORKERS - 1)} requests queued",
        "`public.wagtailcore_page`",
        f"session {root}",
        f"views.py:{VIEW.splitlines().index('    with transaction.atomic():') + 1}`",
    ):
        assert part in causes[0]["story"]
    assert "poolwatch:" not in site.log
