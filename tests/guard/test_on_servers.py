"""Guard against real servers. Tests drive its rounds themselves, but for those of the command."""

import re
import signal
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass

import psycopg
import pymysql
import pytest

from poolwatch.config.targets import parse_db
from poolwatch.guard import watchdog
from poolwatch.guard.policy import Policy
from tests.conftest import MYSQL_FLAVOURS
from tests.remedies.scenes import server_named
from tests.servers.http import scrape
from tests.servers.postgresql import postgresql_server
from tests.servers.processes import free_port, running, wait_until
from tests.staging import mysql, postgresql

CANCELLED = (psycopg.errors.QueryCanceled, pymysql.OperationalError)
ALTER = "ALTER TABLE orders ADD COLUMN note varchar(20) DEFAULT 'private'"
on_postgresql = pytest.mark.parametrize("site", ["postgresql"], indirect=True)
on_mysql = pytest.mark.parametrize("site", MYSQL_FLAVOURS, indirect=True)


@dataclass
class Site:
    stage: object
    url: str  # Of an account that may see and cancel.
    sleeping: tuple[str, str]  # A long SELECT, and its state.
    running: str  # The query for sessions that are in a statement.

    def busy(self):
        return {session for (session,) in self.stage.execute(self.running)}

    def pile_up(self, readers=5, ddl_session=None):
        holder = self.stage.session("BEGIN", "INSERT INTO orders VALUES (9, 9)")
        return holder, self.stage.block(ALTER, session=ddl_session), self.stage.crowd(readers)


@pytest.fixture(params=[*MYSQL_FLAVOURS, "postgresql"])
def site(request):
    if request.param == "postgresql":
        server = request.getfixturevalue("postgresql")
        server.execute("CREATE ROLE guard LOGIN PASSWORD 's3cret' IN ROLE pg_read_all_stats, pg_signal_backend")
        with postgresql.staged(server) as stage:
            active = "SELECT pid FROM pg_stat_activity WHERE state = 'active'"
            yield Site(stage, server.url("guard", "s3cret"), ("SELECT pg_sleep(600) FROM customers", "PgSleep"), active)
        server.execute("DROP ROLE guard")
    else:
        server = server_named(request.param, request)
        right = {"mariadb": "CONNECTION ADMIN", "mysql-5.7": "SUPER"}.get(request.param, "CONNECTION_ADMIN")
        server.execute(
            "CREATE USER guard IDENTIFIED BY 's3cret'",
            f"GRANT PROCESS, {right} ON *.* TO guard",
            "GRANT SELECT ON performance_schema.* TO guard",
        )
        with mysql.staged(server) as stage:
            active = "SELECT ID FROM information_schema.PROCESSLIST WHERE COMMAND = 'Query'"
            url = f"mysql://guard:s3cret@127.0.0.1:{server.port}"
            yield Site(stage, url, ("SELECT SLEEP(600) FROM customers", "User sleep"), active)
        server.execute("DROP USER guard")


@pytest.fixture
def guard():
    with ExitStack() as stack:

        def start(url, **policy):
            policy = Policy(**{"ddl_waiters": 3, "ddl_seconds": 0.1, "kill": True, **policy})
            return stack.enter_context(closing(watchdog.Watchdog(parse_db(url), policy)))

        yield start


def actions(dog, count=1):
    """Patrol until there are so many, and then a little longer, in which there must be no more."""
    wait_until(lambda: dog.patrol() and sum(dog.snapshot().actions.values()) >= count, interval=0.1)
    for _ in range(3):
        time.sleep(0.1)
        dog.patrol()
    return dog.snapshot().actions


def test_the_command_clears_a_pile_up_in_time_and_the_idle_transaction_keeps_its_rows(site, tmp_path):
    log, address = tmp_path / "log", f"127.0.0.1:{free_port()}"
    flags = ["--db", f"main={site.url}", "--kill", "--ddl.seconds=2", f"--web.listen-address={address}"]
    with running([sys.executable, "-m", "poolwatch", "guard", *flags], log) as process:

        def metrics():
            return scrape(f"http://{address}/metrics")

        wait_until(lambda: metrics().value("guard_watching", target="main"), ignoring=OSError, timeout=90)
        assert [one.value for one in metrics().series("guard_actions_total")] == [0] * 10
        holder, ddl, readers = site.pile_up()
        wait_until(lambda: site.busy().isdisjoint(readers))
        wait_until(lambda: metrics().value("guard_actions_total", reason="blocking_ddl", outcome="cancelled") == 1)
        assert metrics().value("guard_can_cancel") == 1
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0

    with pytest.raises(CANCELLED):
        site.stage.answer(ddl)
    for reader in readers:
        site.stage.answer(reader)
    site.stage.run(ddl, "SELECT 1")
    site.stage.run(holder, "COMMIT")
    assert list(site.stage.execute("SELECT * FROM orders WHERE id = 9")) == [(9, 9)]
    said = re.search(
        rf"cancelled session {ddl} of 'app', whose statement has held up 5 sessions for (\d+) s", log.read_text()
    )
    assert 2 <= int(said[1]) <= 2 + 5
    assert not re.search("s3cret|private|Traceback", log.read_text())


def test_without_kill_it_reports_once_and_changes_nothing(site, guard, caplog):
    _, ddl, readers = site.pile_up()
    assert actions(guard(site.url, kill=False)) == {("blocking_ddl", "reported"): 1}
    assert site.busy() >= {ddl, *readers}
    assert f"would cancel session {ddl}" in caplog.text


def test_a_running_alter_is_cancelled_and_one_that_holds_up_nobody_is_not(site, guard):
    site.stage.session("BEGIN", "SELECT * FROM customers")
    innocent = site.stage.block("ALTER TABLE customers ADD COLUMN note int")
    alter = site.stage.running_alter()
    readers = site.stage.crowd(3)
    assert actions(guard(site.url)) == {("blocking_ddl", "cancelled"): 1}
    wait_until(lambda: site.busy().isdisjoint([alter, *readers]))
    assert innocent in site.busy()


def test_an_exempt_user_is_left_alone(site, guard):
    _, ddl, _ = site.pile_up()
    assert not actions(guard(site.url, exempt_users={"app"}), 0)
    assert ddl in site.busy()


def test_it_looks_again_before_acting_and_spares_the_sessions_next_statement(site, guard, monkeypatch):
    holder, ddl, _ = site.pile_up()
    real_verdict, due = watchdog.verdict, []

    def verdict(*arguments):
        due.append(real_verdict(*arguments))
        if due[-1] == "cancel" and due.count("cancel") == 1:
            site.stage.run(holder, "COMMIT")
            site.stage.answer(ddl)
            site.stage.block(*site.sleeping, session=ddl)
        return due[-1]

    monkeypatch.setattr(watchdog, "verdict", verdict)
    dog = guard(site.url)
    wait_until(lambda: dog.patrol() and "cancel" in due, interval=0.1)
    assert not dog.snapshot().actions
    assert ddl in site.busy()


def test_long_selects_are_cancelled_up_to_the_rate_limit(site, guard):
    selects = [site.stage.block(*site.sleeping) for _ in range(3)]
    dog = guard(site.url, select_seconds=0.1, cancels_per_minute=2)
    assert actions(dog, 3) == {("long_select", "cancelled"): 2, ("long_select", "rate_limited"): 1}
    wait_until(lambda: len(site.busy().intersection(selects)) == 1)


def test_without_the_grant_it_says_so_at_once_and_the_statement_that_it_gives_works(site, guard, caplog):
    site.stage.execute(
        "REVOKE pg_signal_backend FROM guard" if "postgres" in site.url else "REVOKE ALL ON *.* FROM guard",
        "SELECT 1" if "postgres" in site.url else "GRANT PROCESS ON *.* TO guard",
        "SELECT 1" if "postgres" in site.url else "GRANT SELECT ON performance_schema.* TO guard",
    )
    dog = guard(site.url)
    dog.patrol()
    assert dog.snapshot().can_cancel is False
    (complaint,) = [record for record in caplog.records if "may not cancel" in record.message]
    site.pile_up()
    assert actions(dog) == {("blocking_ddl", "failed"): 1}
    site.stage.execute(complaint.args[-1])
    assert actions(guard(site.url)) == {("blocking_ddl", "cancelled"): 1}


@on_mysql
def test_on_mysql_a_cancelled_select_keeps_its_transaction_and_a_locking_one_is_spared(site, guard):
    plain = site.stage.session("BEGIN", "INSERT INTO orders VALUES (9, 9)")
    site.stage.block(*site.sleeping, session=plain)
    locking = site.stage.block(f"{site.sleeping[0]} FOR UPDATE", site.sleeping[1])
    assert actions(guard(site.url, select_seconds=0.1), 2) == {
        ("long_select", "cancelled"): 1,
        ("long_select", "spared"): 1,
    }
    with pytest.raises(CANCELLED):
        site.stage.answer(plain)
    site.stage.run(plain, "COMMIT")
    assert site.stage.execute("SELECT n FROM orders WHERE id = 9") == ((9,),)
    assert locking in site.busy()


@on_postgresql
def test_on_postgresql_a_transaction_that_has_written_is_never_aborted(site, guard):
    writer = site.stage.session("BEGIN", "INSERT INTO customers VALUES (8, 8)")
    site.stage.block(*site.sleeping, session=writer)
    holder, ddl, _ = site.pile_up(ddl_session=site.stage.session("BEGIN", "INSERT INTO customers VALUES (9, 9)"))
    dog = guard(site.url, select_seconds=0.1, abort_empty_transactions=True)
    assert actions(dog, 2) == {("blocking_ddl", "spared"): 1, ("long_select", "spared"): 1}
    assert writer in site.busy()
    site.stage.run(holder, "COMMIT")
    site.stage.answer(ddl)
    site.stage.run(ddl, "COMMIT")
    assert site.stage.execute("SELECT n FROM customers WHERE id = 9") == [(9,)]


@on_postgresql
def test_on_postgresql_an_empty_transaction_block_is_aborted_only_on_request(site, guard, caplog):
    _, ddl, readers = site.pile_up(ddl_session=site.stage.session("BEGIN"))
    assert actions(guard(site.url)) == {("blocking_ddl", "spared"): 1}
    assert "--abort-empty-transactions" in caplog.text
    assert ddl in site.busy()
    assert actions(guard(site.url, abort_empty_transactions=True)) == {("blocking_ddl", "cancelled"): 1}
    wait_until(lambda: site.busy().isdisjoint(readers))


@on_postgresql
def test_on_postgresql_a_superusers_statement_is_beyond_it_and_the_log_says_why(site, guard, caplog):
    site.pile_up(ddl_session=site.stage.session(user="postgres"))
    assert actions(guard(site.url)) == {("blocking_ddl", "failed"): 1}
    assert "superuser" in caplog.text.lower()


def test_it_survives_the_server_going_away_and_says_when_it_cannot_see(guard, caplog):
    with postgresql_server() as server:
        dog = guard(server.monitor_url)
        seen = []
        for change in (
            lambda: None,
            server.stop,
            server.start,
            lambda: server.execute("REVOKE pg_read_all_stats FROM monitor"),
        ):
            change()
            dog.patrol()
            dog.patrol()
            seen.append(dog.snapshot().watching)
    assert seen == [True, False, True, False]
    assert "the server is down" in caplog.text
    assert "cannot see other accounts' sessions" in caplog.text
