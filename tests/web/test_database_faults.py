"""Real servers that fail, as /metrics shows them. It never gives a false zero, and it recovers by itself."""

import time
from contextlib import ExitStack

import pymysql
import pytest

from poolwatch.config.targets import parse_db
from poolwatch.databases import poller
from poolwatch.databases.mysql import connection
from tests.servers.http import scrape
from tests.servers.mysql import APP_PASSWORD, mysql_server
from tests.servers.processes import free_port, wait_until
from tests.servers.proxy import proxy_to


def state(server, timeout=30):
    """`up`, or why it is down. A target that is down has no other series."""
    metrics = scrape(server.url + "/metrics", headers={"X-Prometheus-Scrape-Timeout-Seconds": str(timeout)})
    if metrics.value("db_up"):
        assert metrics.value("db_connections") >= 1
        return "up"
    (why,) = [one for one in metrics.samples if one.name.startswith("poolwatch_db_") and one.name != "poolwatch_db_up"]
    return why.labels["reason"]


@pytest.fixture
def proxied(any_mysql, serve):
    with proxy_to(any_mysql.port) as proxy:
        server = serve(db=any_mysql.monitor_url.replace(str(any_mysql.port), str(proxy.port)) + "?ssl-mode=DISABLED")
        assert state(server) == "up"
        yield server, proxy


@pytest.fixture(scope="module", params=["mysql-8.4", "mariadb"])
def private(request):
    """A server that a test may stop or fill, with a second port for when it is full."""
    port = free_port()
    options = (f"--loose-extra-port={port}", f"--loose-admin-port={port}", "--loose-admin-address=127.0.0.1")
    with mysql_server(request.param, *options) as server:
        server.second_port = port
        yield server


@pytest.fixture
def account(any_mysql, tmp_path):
    any_mysql.execute("CREATE USER rotated IDENTIFIED BY 'first-secret'", "GRANT PROCESS ON *.* TO rotated")
    (tmp_path / "password").write_text("first-secret\n")
    yield parse_db(f"mysql://rotated@127.0.0.1:{any_mysql.port}", password_file=tmp_path / "password")
    any_mysql.execute("DROP USER rotated")


def test_a_restart_shows_as_down_and_then_as_up(private, serve):
    server = serve(db=private.monitor_url)
    assert state(server) == "up"
    private.stop()
    assert state(server) == "refused"
    private.start()
    assert state(server) == "up"


def test_a_full_server_is_read_over_the_kept_connection_or_its_second_port(private, serve):
    early = serve(db=private.monitor_url)
    assert state(early) == "up"
    with private.connect() as root, ExitStack() as crowd:
        root.query("SET GLOBAL max_connections = 10")
        crowd.callback(root.query, "SET GLOBAL max_connections = 1300")
        with pytest.raises(pymysql.OperationalError, match="Too many connections"):
            [crowd.enter_context(private.connect("app", APP_PASSWORD)) for _ in range(12)]
        assert state(early) == "up"
        assert state(serve(db=private.monitor_url)) == "full"
        if not private.is_mariadb:
            root.query("GRANT SERVICE_CONNECTION_ADMIN ON *.* TO monitor")
        assert state(serve(db=private.monitor_url.replace(str(private.port), str(private.second_port)))) == "up"


def test_a_connection_that_was_dropped_between_scrapes_is_not_an_outage(proxied):
    server, proxy = proxied
    proxy.hang_up()
    assert state(server) == "up"


def test_silence_is_a_timeout_that_ends_when_the_server_speaks_again(monkeypatch, request, any_mysql):
    for limit in ("CONNECT_SECONDS", "REPLY_SECONDS"):
        monkeypatch.setattr(connection, limit, 2.0)
    server, proxy = request.getfixturevalue("proxied")
    proxy.silent = True
    assert [state(server, timeout=0.2) for _ in range(3)] == ["timeout"] * 3
    assert proxy.accepted <= 2
    proxy.silent = False
    wait_until(lambda: state(server) == "up")


def test_a_reply_cut_short_anywhere_is_down_and_never_part_of_a_snapshot(proxied):
    server, proxy = proxied
    before = proxy.sent_to_client
    assert state(server) == "up"
    size = proxy.sent_to_client - before
    for cut in range(1, size // 2, size // 20):
        proxy.cut_after = cut
        assert state(server) == "error"
        proxy.cut_after = None
        assert state(server) == "up"


def test_an_exporter_that_nobody_scrapes_sends_nothing(proxied):
    _, proxy = proxied
    before = proxy.sent_to_server, proxy.accepted
    time.sleep(1)  # There is no event to wait for.
    assert (proxy.sent_to_server, proxy.accepted) == before


def test_a_revoked_login_shows_although_the_kept_connection_works(any_mysql, account, serve, monkeypatch, caplog):
    monkeypatch.setattr(poller, "RENEW_SECONDS", 0.1)
    server = serve(db=[account])

    def login_works():
        metrics = scrape(server.url + "/metrics")
        assert metrics.value("db_up") == 1
        return metrics.value("db_collector_success", collector="login")

    assert login_works()
    any_mysql.execute("ALTER USER rotated IDENTIFIED BY 'second-secret'")
    wait_until(lambda: login_works() == 0)
    account.password_file.write_text("second-secret\n")
    wait_until(login_works)
    assert "a new login fails (login)" in caplog.text
    assert "-secret" not in caplog.text


def test_the_password_is_read_again_at_each_reconnect(any_mysql, account, serve):
    server = serve(db=[account])
    assert state(server) == "up"
    ((session,),) = any_mysql.execute("SELECT id FROM information_schema.processlist WHERE user = 'rotated'")
    any_mysql.execute("ALTER USER rotated IDENTIFIED BY 'second-secret'", f"KILL {session}")
    wait_until(lambda: state(server) == "login")
    account.password_file.unlink()
    assert state(server) == "login"
    account.password_file.write_text("second-secret")
    assert state(server) == "up"


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_a_jump_of_the_wall_clock_changes_nothing(proxied, monkeypatch, jump):
    server, proxy = proxied
    wall_clock = time.time
    monkeypatch.setattr(time, "time", lambda: wall_clock() + jump)
    assert (state(server), proxy.accepted) == ("up", 1)
    ages = [one.value for one in scrape(server.url + "/metrics").samples if one.name.endswith("_seconds")]
    assert 0 <= min(ages) <= max(ages) < 3600
