import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psycopg
import pytest
import trustme

from poolwatch.config.targets import parse_db
from poolwatch.databases.engine import UnreachableError
from poolwatch.databases.postgresql import connection
from poolwatch.errors import ConfigError
from tests.servers.postgresql import MONITOR_PASSWORD, postgresql_server
from tests.servers.processes import free_port, wait_until
from tests.staging.postgresql import staged


@pytest.fixture(autouse=True)
def no_settings_of_the_users(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def small():
    with postgresql_server("max_connections=12") as server:
        yield server


def reason_for(reader_of, url, **options):
    with pytest.raises(UnreachableError) as down:
        reader_of(url, **options).snapshot()
    assert "s3cret" not in str(down.value)
    return down.value.reason


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("postgresql://me:s3cret@127.0.0.1/shop", "127.0.0.1:5432"),
        ("POSTGRES://me:s3%40c%2Fr?t@[::1]:6543", "[::1]:6543"),
        ("postgresql://127.0.0.1:1,127.0.0.2:2/shop?user=me@example", "127.0.0.1:1,127.0.0.2:2"),
        ("postgresql:///shop?host=/nowhere&port=7", "/nowhere/.s.PGSQL.7"),
    ],
)
def test_a_target_is_named_after_its_address(url, name):
    assert parse_db(url).name == name


@pytest.mark.parametrize(
    "rest",
    [
        "me:x@s3cret@127.0.0.1",
        "me:s3cret/x@127.0.0.1",
        "me:12/s3cret@127.0.0.1",
        "me:12/x?s3cret@127.0.0.1",
        "me:s3cret/x?user=a@127.0.0.1",
        "me:s3cret%zz@127.0.0.1",
        "me:s3cret%ff@127.0.0.1",
        "me:s3cret x@127.0.0.1",
        "me:s3cret@[::1",
        "me:s3cret",
        "me:s3cret,x:s3cret,y",
        "127.0.0.1:1?password=x@s3cret",
        "me:s3cret@127.0.0.1?sslmode=yes",
        "me:s3cret@127.0.0.1?ssl-mode=REQUIRED",
        "me:s3cret@127.0.0.1?service=missing",
        "me:s3cret@127.0.0.1?connect_timeout=soon",
    ],
)
def test_a_bad_url_is_refused_at_once_without_its_password(rest):
    with pytest.raises(ConfigError) as refusal:
        parse_db(f"postgresql://{rest}")
    assert "s3cret" not in str(refusal.value)


def test_reading_a_url_opens_no_connection():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        parse_db(f"postgresql://127.0.0.1:{listener.getsockname()[1]}")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_service_and_password_files_work_and_the_service_wins_over_the_environment(
    postgresql, reader_of, tmp_path, monkeypatch
):
    (tmp_path / ".pg_service.conf").write_text(
        f"[main]\r\nhost=localhost\r\nport={postgresql.port}\r\nuser=monitor\r\ndbname=postgres\r\n"
    )
    (tmp_path / ".pgpass").write_text(f"localhost:{postgresql.port}:*:monitor:{MONITOR_PASSWORD}\r\n")
    (tmp_path / ".pgpass").chmod(0o600)
    monkeypatch.setenv("PGHOST", "127.0.0.2")
    assert parse_db("postgresql://?service=main").name == f"localhost:{postgresql.port}"
    assert reader_of("postgresql://?service=main").snapshot().addresses == {f"127.0.0.1:{postgresql.port}"}


def test_the_next_host_is_tried_and_a_socket_works(postgresql, reader_of):
    url = f"postgresql://monitor@/postgres?host=127.0.0.1,{postgresql.folder}&port={free_port()},{postgresql.port}"
    assert reader_of(url).snapshot().addresses == {str(postgresql.folder.resolve() / f".s.PGSQL.{postgresql.port}")}


def test_a_password_file_wins_over_the_url_and_is_read_at_each_login(postgresql, reader_of, tmp_path):
    file, url = tmp_path / "password", postgresql.url("monitor", "s3cret-old")
    assert reason_for(reader_of, url, password_file=file) == "login"
    file.write_text(f"{MONITOR_PASSWORD}\n")
    assert reader_of(url, password_file=file).snapshot().connections


def test_it_says_why_it_is_down(postgresql, reader_of):
    assert reason_for(reader_of, f"postgresql://me:s3cret@127.0.0.1:{free_port()}") == "refused"
    assert reason_for(reader_of, postgresql.url("monitor", "s3cret-wrong")) == "login"
    assert reason_for(reader_of, f"postgresql://monitor@127.0.0.1:{postgresql.port}/postgres") == "login"
    assert reason_for(reader_of, postgresql.url("monitor", MONITOR_PASSWORD, "missing")) == "login"
    assert reason_for(reader_of, f"{postgresql.monitor_url}?sslmode=require") == "tls"


def test_a_server_that_never_greets_is_a_timeout(reader_of, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert reason_for(reader_of, f"postgresql://127.0.0.1:{silent.getsockname()[1]}?connect_timeout=0") == "timeout"


def test_a_server_that_goes_silent_is_a_timeout(postgresql, reader_of, monkeypatch):
    reader = reader_of(f"{postgresql.monitor_url}?application_name=frozen")
    ((pid,),) = postgresql.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'frozen'")
    monkeypatch.setattr(connection, "REPLY_SECONDS", 0.3)
    os.kill(pid, signal.SIGSTOP)
    try:
        assert reason_for(lambda _: reader, "") == "timeout"
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_session_that_was_ended_is_unreachable(postgresql, reader_of):
    reader = reader_of(f"{postgresql.monitor_url}?application_name=ended")
    postgresql.execute("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = 'ended'")
    assert reason_for(lambda _: reader, "") == "error"


def test_no_setting_outlives_a_query(postgresql):
    kept = connection.connect(parse_db(postgresql.monitor_url))
    assert kept.query("SHOW statement_timeout") == [("2s",)]
    assert kept._driver.execute("SHOW statement_timeout").fetchall() == [("0",)]
    kept.close()


def test_at_max_connections_it_still_names_the_root_and_a_new_login_is_full(small, reader_of):
    reader = reader_of(small.monitor_url)
    with staged(small) as stage, ExitStack() as fillers:
        scene = stage.pile_up(2)
        with suppress(psycopg.OperationalError):
            for _ in range(12):
                fillers.enter_context(small.connect("app"))
        assert reason_for(reader_of, small.monitor_url) == "full"
        wait_until(lambda: reader.snapshot().connections == 9)
        db = reader.snapshot()
    assert db.connections_max == 9
    assert [(root.session_id, root.table) for root in db.locks.roots] == [(scene.holders[0], "orders")]


def test_the_verifying_modes_verify(small, reader_of, tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("localhost")
    small.write_private("server.crt", issued.cert_chain_pems[0].bytes())
    small.write_private("server.key", issued.private_key_pem.bytes())
    small.execute("ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")
    authority.cert_pem.write_to_path(tmp_path / "right.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "wrong.pem")

    def url(mode, file):
        return f"{small.monitor_url}?sslmode={mode}&sslrootcert={tmp_path / file}"

    assert wait_until(lambda: reader_of(url("verify-ca", "right.pem")), ignoring=UnreachableError).snapshot(detail=True)
    assert reader_of(url("verify-full", "right.pem") + "&host=localhost").snapshot().connections
    assert reason_for(reader_of, url("verify-full", "right.pem")) == "tls"
    assert reason_for(reader_of, url("verify-ca", "wrong.pem")) == "tls"
    assert reason_for(reader_of, url("require", "right.pem") + "&password=s3cret-wrong") == "login"


def test_without_psycopg_the_error_gives_the_install_command():
    program = "import sys; sys.modules['psycopg'] = None; from poolwatch.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "serve", "--db", f"postgresql://127.0.0.1:{free_port()}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert 'pip install ".[postgres]"' in result.stderr
    assert "Traceback" not in result.stderr
