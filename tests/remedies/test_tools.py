"""Real dump and migration tools in a pile-up. The alert, the page, `blockers` and guard must say the same."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.cli.main import main
from poolwatch.config.targets import parse_db
from poolwatch.guard.policy import Policy
from poolwatch.guard.watchdog import Watchdog
from poolwatch.model.database import Cost
from tests.remedies.scenes import SERVERS, SLOW_ON_REQUEST, cancel_of, server_named, stage_on
from tests.rules.shipped import FILES, override
from tests.servers import postgresql
from tests.servers.exporter import exporter
from tests.servers.processes import wait_until
from tests.servers.programs import require
from tests.servers.prometheus import prometheus_server
from tests.status.looking import status

ALTER = "ALTER TABLE orders ADD note int"
SLOW_ALTER = "ALTER TABLE orders ADD note text DEFAULT pg_sleep(600)::text"
BACKFILL = "UPDATE customers SET n = 1"
ALEMBIC_ENVIRONMENT = """
import sqlalchemy
from alembic import context

with sqlalchemy.create_engine({url!r}).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""
ALEMBIC_REVISION = """
from alembic import op

revision, down_revision = "1", None

def upgrade():
    for statement in {statements!r}:
        op.execute(statement)
"""
DJANGO_MIGRATION = """
from django.db import migrations

class Migration(migrations.Migration):
    operations = [migrations.RunSQL({statements!r})]
"""


class Tools:
    """Each starts a real program, and returns its session once that runs a statement that starts as expected."""

    def __init__(self, stage, folder, processes):
        self.stage, self.folder, self.processes = stage, folder, processes
        self.on_postgresql = isinstance(stage.server, postgresql.PostgreSQLServer)

    def _start(self, command, statement, state, environment=os.environ, stdin=None):
        # Nobody reads the pipe, so a dump stops in the middle of a large table.
        process = subprocess.Popen(
            list(map(str, command)), cwd=self.folder, env=environment, stdin=stdin, stdout=subprocess.PIPE
        )
        self.last = self.processes.enter_context(process)
        self.processes.callback(process.kill)
        listed = (
            "SELECT pid, query, concat(wait_event_type, wait_event) FROM pg_stat_activity WHERE state = 'active'"
            if self.on_postgresql
            else "SELECT ID, INFO, STATE FROM information_schema.PROCESSLIST WHERE INFO IS NOT NULL"
        )

        def session():
            assert process.poll() is None
            rows = self.stage.execute(listed)
            return next((id for id, text, now in rows if text.startswith(statement) and state in now.lower()), None)

        return wait_until(session, timeout=90)

    def _write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def _libpq(self, program, *flags):
        server = self.stage.server
        where = ["-h", server.folder, "-p", server.port, "-U", "app", "-d", self.stage.database]
        return [require("postgresql").program(program), *where, *flags]

    def dump(self, *, waits=False):
        stage = self.stage
        if self.on_postgresql:
            if not waits:
                stage.execute("INSERT INTO orders SELECT generate_series(10, 200000)")
            return self._start(
                self._libpq("pg_dump"), *(("LOCK", "lock") if waits else ("COPY public.orders", "write"))
            )
        if not waits:
            stage.fill("orders", 200_000)
        programs = stage.server.installation
        login = ["--no-defaults", f"--socket={stage.server.socket}", "-uroot"]
        command = [programs.program("mysqldump"), *login, "--single-transaction", stage.schema, "orders"]
        sending = "writing to net" if stage.server.is_mariadb else "sending to client"
        return self._start(command, *(("", "metadata lock") if waits else ("SELECT /*", sending)), programs.environment)

    def restore(self, program, statement, *options):
        """Of a dump of `orders`, behind an idle reader, which is returned too."""
        stage, dump = self.stage, self.folder / "dump"
        if self.on_postgresql:
            is_archive, environment = program == "pg_restore", os.environ
            flags = ["-Fc"] if is_archive else ["--clean"]
            dumping = self._libpq("pg_dump", "-t", "orders", *flags)
            command = self._libpq(program, *(options if is_archive else ["-f"]), dump)
        else:
            programs, environment = stage.server.installation, stage.server.installation.environment
            login = ["--no-defaults", f"--socket={stage.server.socket}", "-uroot"]
            dumping = [programs.program("mysqldump"), *login, stage.schema, "orders"]
            command = [programs.program(program), *login, "--force", stage.schema]
        dump.write_bytes(subprocess.check_output(list(map(str, dumping)), env=environment, timeout=90))
        if "--section=post-data" in options:
            stage.execute("ALTER TABLE orders DROP CONSTRAINT orders_pkey")
        root = idle_root(stage)
        script = self.processes.enter_context(dump.open())
        return root, self._start(command, statement, "lock", environment, script)

    def vacuumdb(self, *, waits):
        environment = os.environ | {"PGOPTIONS": "-c test.slow=on"}
        return self._start(self._libpq("vacuumdb", "--full", "-t", "orders"), "VACUUM", _state(waits), environment)

    def alembic(self, *statements, waits):
        server = self.stage.server
        if self.on_postgresql:
            url = server.url("app", postgresql.APP_PASSWORD, self.stage.database).replace(":", "+psycopg:", 1)
        else:
            url = f"{server.app_url.replace(':', '+pymysql:', 1)}/{self.stage.schema}"
        self._write(
            {
                "alembic.ini": "[alembic]\nscript_location = .",
                "env.py": ALEMBIC_ENVIRONMENT.format(url=url),
                "versions/one.py": ALEMBIC_REVISION.format(statements=statements),
            }
        )
        return self._start([sys.executable, "-m", "alembic", "upgrade", "head"], "ALTER", _state(waits))

    def django(self, *statements, waits):
        database = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": self.stage.database,
            "USER": "app",
            "HOST": str(self.stage.server.folder),
            "PORT": self.stage.server.port,
        }
        self._write(
            {
                "settings.py": f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database!r}}}",
                "shop/migrations/__init__.py": "",
                "shop/migrations/0001_note.py": DJANGO_MIGRATION.format(statements=list(statements)),
            }
        )
        return self._start([sys.executable, "-m", "django", "migrate", "--settings=settings"], "ALTER", _state(waits))


def _state(waits):
    return "lock" if waits else "pgsleep"


def idle_root(stage):
    return stage.session("BEGIN", "SELECT * FROM orders")


# Each stages a pile-up, and returns the session to cancel first, with the cost.
def dump_then_alter(stage, tools):
    tools.dump()
    return stage.block(ALTER), "none"


def dump_then_alembic_backfill(stage, tools):
    tools.dump()
    return tools.alembic(BACKFILL, ALTER, waits=True), "rollback" if tools.on_postgresql else "none"


def dump_behind_alter(stage, tools):
    idle_root(stage)
    alter = stage.block(ALTER)
    tools.dump(waits=True)
    return alter, "none"


def alembic_running(stage, tools):
    return tools.alembic(BACKFILL, SLOW_ALTER, waits=False), "rollback"


def django_waiting(stage, tools):
    idle_root(stage)
    return tools.django(ALTER, waits=True), "empty_transaction"


def django_running(stage, tools):
    return tools.django(SLOW_ALTER, waits=False), "rollback"


def vacuumdb_waiting(stage, tools):
    idle_root(stage)
    return tools.vacuumdb(waits=True), "none"


def vacuumdb_running(stage, tools):
    stage.execute(SLOW_ON_REQUEST)
    return tools.vacuumdb(waits=False), "none"


QUICK = [("postgresql", dump_then_alembic_backfill), ("postgresql", vacuumdb_waiting), (SERVERS[0], dump_then_alter)]
EVERY = [
    *((server, one) for server in SERVERS for one in (dump_then_alter, dump_then_alembic_backfill, dump_behind_alter)),
    *(
        ("postgresql", one)
        for one in (alembic_running, django_waiting, django_running, vacuumdb_waiting, vacuumdb_running)
    ),
]


@pytest.fixture(scope="module")
def prometheus(request, tmp_path_factory):
    """An exporter of every server, and a Prometheus with the shipped rules and no patience."""
    own = tmp_path_factory.mktemp("rules") / "own.yml"
    own.write_text(json.dumps({"groups": [{"name": "own", "rules": [override("db_lock_wait_seconds", 0)]}]}))
    with exporter(*(f"--db={name}={server_named(name, request).monitor_url}" for name in SERVERS)) as served:
        job = {"job_name": "poolwatch", "static_configs": [{"targets": [served.url.removeprefix("http://")]}]}
        often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": often, "rule_files": [*map(str, FILES), str(own)], "scrape_configs": [job]}
        with prometheus_server(config) as server:
            yield server


@pytest.mark.parametrize(
    ("server", "scene"), [pytest.param(*one, marks=() if one in QUICK else pytest.mark.slow) for one in EVERY]
)
def test_all_four_give_the_same_first_remedy_and_cost(request, prometheus, tmp_path, capsys, caplog, server, scene):
    with stage_on(server, request) as stage, ExitStack() as processes:
        session, cost = scene(stage, Tools(stage, tmp_path, processes))
        stage.crowd(5)
        url = stage.server.monitor_url

        main(["blockers", "--json", "--db", url])
        (target,) = json.loads(capsys.readouterr().out)["targets"]
        first, *others = target["remedies"]
        statement, text = first["statement"], f"{first['effect']} {first['cleanup']}".strip()
        assert (first["action"], first["session_id"], first["cost"]) == ("cancel", session, cost)
        if scene.__name__.startswith("dump_then"):
            (root,) = target["tree"]
            assert (root["is_backup"], "dump" in root["program"]) == (True, True)
            assert {one["cost"] for one in others} == {"backup"}

        def in_the_alert():
            alerts = (one for one in prometheus.api("alerts")["alerts"] if one["labels"].get("target") == server)
            descriptions = (one["annotations"]["description"] for one in alerts)
            return next((one for one in descriptions if f"`{statement}`" in one), None)

        description = wait_until(in_the_alert, timeout=90, interval=0.2)
        assert description.partition("the cheapest first:\n")[2].splitlines()[0] == f"- `{statement}` {text}"
        assert ("program pg_dump" in description or "program mysqldump" in description) == (
            "dump_then" in scene.__name__
        )

        def on_the_page():
            # An endpoint keeps its reading of a database for many seconds, and a new one has none.
            with poolwatch.serve("127.0.0.1:0", registry=CollectorRegistry(), db=url) as page:
                return [one for one in status(page)["findings"] if one["kind"] == "lock-pile-up"]

        (finding,) = wait_until(on_the_page)
        assert finding["steps"][0] == {"statement": statement, "text": text, "loses_work": cost != "none"}

        with closing(Watchdog(parse_db(url), Policy(ddl_seconds=0))) as dog:
            dog.patrol()
        assert dog.snapshot().actions == {("blocking_ddl", "reported" if cost == "none" else "spared"): 1}
        assert f"cancel session {session} " in caplog.text
        assert text in caplog.text
        assert "The first remedy is another" not in caplog.text


@pytest.mark.parametrize(
    ("server", "restore"),
    [
        ("postgresql", ("psql", "ALTER TABLE ONLY public.orders DROP CONSTRAINT")),
        ("postgresql", ("pg_restore", "ALTER TABLE ONLY public.orders DROP CONSTRAINT", "--clean")),
        ("postgresql", ("pg_restore", "ALTER TABLE ONLY public.orders\n    ADD CONSTRAINT", "--section=post-data")),
        (SERVERS[0], ("mysql", "DROP TABLE")),
    ],
    ids=["psql", "pg_restore-clean", "pg_restore-keys", "mysql-force"],
)
def test_guard_spares_a_restore_that_would_go_on_after_the_error(request, tmp_path, server, restore):
    with stage_on(server, request) as stage, ExitStack() as processes:
        tools = Tools(stage, tmp_path, processes)
        root, session = tools.restore(*restore)
        stage.crowd(5)
        policy = Policy(ddl_seconds=0, kill=True, abort_empty_transactions=True, assume_no_stored_programs=True)
        with closing(Watchdog(parse_db(stage.server.monitor_url), policy)) as dog:
            dog.patrol()
        assert dog.snapshot().actions == {("blocking_ddl", "spared"): 1}
        assert cancel_of(stage, session).cost is Cost.HALF_DONE

        stage.run(root, "ROLLBACK")
        assert tools.last.wait(90) == 0
        assert len(stage.execute("SELECT * FROM orders")) == 3
