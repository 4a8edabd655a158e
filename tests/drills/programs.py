"""Scenes of unmodified programs under `poolwatch run`. Each takes an ExitStack and a database server, if it has one."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from tests.integrations import celery_staging
from tests.library.connection_pools import django_settings
from tests.run.services import ROOT, environment, service, under_run
from tests.servers.exporter import exporter
from tests.servers.mysql import MySQLServer, mysql_server
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import python_with_mysqlclient
from tests.servers.redis import redis_server

_VIEWS = (Path(__file__).parent / "shop/views.py").read_text().splitlines()
CULPRIT = f"views.py:{next(number for number, line in enumerate(_VIEWS, 1) if 'The culprit' in line)}"


@dataclass
class Staged:
    applications: list[str]  # The URL of each endpoint.
    begin: Callable[[], object]
    exporters: list[str] = field(default_factory=list)
    facts: Callable[[], dict] = dict  # For the drill's phrases.
    execute: Callable[[str], object] | None = None  # Runs a remedy.
    discovery: Path | None = None  # Lists the applications, where they change.
    has_page: bool = True  # To compare the alerts with.


def new_folder(stack):
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolwatch-")))


def repeatedly(stack, seconds, step):
    """In a thread, until the drill ends."""
    ended = threading.Event()

    def repeat():
        while not ended.wait(seconds):
            step()

    (thread := threading.Thread(target=repeat)).start()
    stack.callback(thread.join)
    stack.callback(ended.set)


def celery(scene):
    def stage(stack, _):
        redis = stack.enter_context(redis_server())
        worker = stack.enter_context(celery_staging.celery_worker(new_folder(stack), redis.url, results=redis.url))
        worker.until(workers_max=celery_staging.SLOTS)
        return Staged([worker.endpoint], lambda: scene(worker))

    return stage


def steady_tasks(worker):
    celery_staging.stage_healthy(worker, seconds=240)


class _Shop:
    """The Django project in shop/, with its second migration still to run."""

    def __init__(self, stack, server):
        self.stack, self.server, self.folder = stack, server, new_folder(stack)
        self.is_mysql = isinstance(server, MySQLServer)
        self.python = python_with_mysqlclient(self.folder) if self.is_mysql else sys.executable
        server.execute("CREATE DATABASE shop" + ("" if self.is_mysql else " OWNER app"))
        self.variables = {
            "DJANGO_SETTINGS_MODULE": "tests.drills.shop.settings",
            "DATABASE": json.dumps(django_settings(server.app_url) | {"NAME": "shop"}),
        }
        self._migrate = [self.python, "-m", "django", "migrate", "shop"]
        self._where = {"cwd": ROOT, "env": environment(self.folder, **self.variables)}
        subprocess.run([*self._migrate, "0001"], check=True, capture_output=True, **self._where)

    @property
    def db_flag(self):
        url = self.server.monitor_url
        return f"--db=main={url if self.is_mysql else url.rpartition('/')[0] + '/shop'}"

    def serve(self, *flags):
        """On gunicorn's default workers. Its default timeout would end the incident in 30 s, by killing the view."""
        endpoint_port = free_port()

        def command(port):
            options = ["--workers=3", "--timeout=900", "--graceful-timeout=1", f"--bind=127.0.0.1:{port}"]
            gunicorn = [self.python, "-m", "gunicorn", "--no-control-socket", *options]
            return [*under_run(endpoint_port, *flags), *gunicorn, "django.core.wsgi:get_wsgi_application()"]

        site = self.stack.enter_context(service(command, new_folder(self.stack), run=False, **self.variables))
        return replace(site, endpoint_port=endpoint_port)

    def hold(self, site, view):
        """Returns the session in which the view holds its transaction."""
        self.stack.enter_context(site.sending(f"/{view}", 1))
        return int(wait_until((site.folder / view).read_text, ignoring=FileNotFoundError))

    def migrate(self):
        """Returns once the migration has ended, or waits for a lock."""
        process = self.stack.enter_context(running(self._migrate, self.folder / "migrate.log", **self._where))
        waiting = (
            "SELECT 1 FROM performance_schema.metadata_locks WHERE lock_status = 'PENDING'"
            if self.is_mysql
            else "SELECT 1 FROM pg_locks WHERE NOT granted"
        )
        wait_until(lambda: process.poll() == 0 or self.server.execute(waiting), timeout=90, interval=0.2)


def django_at_work(stack, server):
    shop = _Shop(stack, server)
    site = shop.serve(shop.db_flag)

    def begin():
        repeatedly(stack, 0.5, lambda: site.request("/"))
        shop.migrate()

    return Staged([site.endpoint], begin)


def django_behind_a_migration(stack, server):
    shop = _Shop(stack, server)
    site, facts = shop.serve(shop.db_flag), {}

    def begin():
        facts["root"] = shop.hold(site, "checkout")
        shop.migrate()
        stack.enter_context(site.sending("/", 22))  # Two take the other workers.

    return Staged([site.endpoint], begin, facts=facts.copy, execute=server.execute)


def _use_up_ids(server, until):
    while server.execute("SELECT CONNECTION_ID()")[0][0] < until:
        pass


def django_on_three_instances(stack, server):
    """Only a separate exporter has an account. A fourth instance holds the root's id, on another server."""
    shop, elsewhere = _Shop(stack, server), _Shop(stack, stack.enter_context(mysql_server()))
    sites, namesake, facts = [shop.serve() for _ in range(3)], elsewhere.serve(), {}
    watcher = stack.enter_context(exporter(shop.db_flag))

    def begin():
        innocent, culprit, _ = sites
        shop.hold(innocent, "report")
        _use_up_ids(server, until=100)
        facts.update(root=shop.hold(culprit, "checkout"), instance=urlsplit(culprit.endpoint).netloc)
        _use_up_ids(elsewhere.server, until=facts["root"] - 1)
        assert elsewhere.hold(namesake, "checkout") == facts["root"]
        shop.migrate()
        for site in sites:
            stack.enter_context(site.sending("/", 10))

    return Staged([site.endpoint for site in (*sites, namesake)], begin, [watcher.url], facts.copy, server.execute)
