"""Accounts, sockets and TLS, against real servers."""

import socket
import threading
from contextlib import closing
from urllib.parse import quote

import pytest
import trustme

from poolwatch.config.targets import parse_db
from poolwatch.databases.engine import QueryError, UnreachableError
from poolwatch.databases.mysql import connection as connections
from poolwatch.databases.mysql.connection import connect
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.proxy import dead_port, hung_port

LOGIN = f"mysql://monitor:{MONITOR_PASSWORD}"


def cipher(url):
    with closing(connect(parse_db(url))) as connection:
        return connection.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]


def reason(url):
    with pytest.raises(UnreachableError) as caught:
        cipher(url)
    assert MONITOR_PASSWORD not in str(caught.value)
    return caught.value.reason


@pytest.fixture
def account(any_mysql):
    def create(password, *clauses):
        any_mysql.execute(f"CREATE USER visitor IDENTIFIED BY '{password}' {' '.join(clauses)}")
        return f"mysql://visitor:{quote(password, safe='')}@127.0.0.1:{any_mysql.port}"

    yield create
    any_mysql.execute("DROP USER visitor")


@pytest.fixture(scope="module")
def certified(mysql, tmp_path_factory):
    """The shared server, for now with a certificate for `localhost`. Returns the folder of PEM files."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name in ("localhost", "client"):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")

    def use(*files):
        mysql.execute("SET GLOBAL ssl_ca='{}', ssl_cert='{}', ssl_key='{}'".format(*files), "ALTER INSTANCE RELOAD TLS")

    (before,) = mysql.execute("SELECT @@ssl_ca, @@ssl_cert, @@ssl_key")
    use(folder / "ca.pem", folder / "localhost.pem", folder / "localhost.pem")
    yield folder
    use(*before)


def test_a_connection_knows_its_session_and_opens_no_transaction(any_mysql):
    with closing(connect(parse_db(any_mysql.monitor_url))) as connection:
        assert connection.query("SELECT CONNECTION_ID(), @@autocommit") == ((connection.session_id, 1),)
        assert connection.peer_address == f"127.0.0.1:{any_mysql.port}"


def test_a_socket_works_and_needs_no_tls(any_mysql):
    assert cipher(f"{LOGIN}@/?socket={any_mysql.socket}") == ""


def test_a_refused_statement_leaves_the_connection_good_and_a_killed_session_does_not(any_mysql):
    with closing(connect(parse_db(any_mysql.monitor_url))) as connection:
        with pytest.raises(QueryError) as caught:
            connection.query("SELECT * FROM mysql.user")
        assert caught.value.code == 1142
        assert connection.query("SELECT %s", ("it's",)) == (("it's",),)
        any_mysql.execute(f"KILL {connection.session_id}")
        with pytest.raises(UnreachableError):
            connection.query("SELECT SLEEP(1), SLEEP(1)")


@pytest.mark.parametrize("mode", ["DISABLED", "PREFERRED"])
def test_a_first_login_works_with_any_password_while_the_servers_cache_is_cold(account, mode):
    with closing(connect(parse_db(account("pä€ss@/:#%") + f"?ssl-mode={mode}"))) as connection:
        assert connection.query("SELECT CURRENT_USER()") == (("visitor@%",),)


def test_a_wrong_password_is_a_login_failure(any_mysql):
    assert reason(any_mysql.monitor_url.replace("@", "x@")) == "login"


def test_a_locked_account_is_a_login_failure(account):
    assert reason(account("a", "ACCOUNT LOCK")) == "login"


def test_an_accounts_connection_limit_is_full(account):
    url = account("a", "WITH MAX_USER_CONNECTIONS 1")
    with closing(connect(parse_db(url))):
        assert reason(url) == "full"


def test_nothing_listening_is_refused_and_silence_is_a_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 0.2)
    with dead_port() as dead, hung_port() as hung:
        assert reason(f"{LOGIN}@127.0.0.1:{dead}") == "refused"
        assert reason(f"{LOGIN}@/?socket={tmp_path}/none") == "refused"
        assert reason(f"{LOGIN}@127.0.0.1:{hung}") == "timeout"


@pytest.mark.parametrize(
    ("host", "parameters", "outcome"),
    [
        ("127.0.0.1", "ssl-mode=DISABLED", "plain"),
        ("127.0.0.1", "", "encrypted"),
        ("127.0.0.1", "ssl-mode=REQUIRED&tls-version=TLSv1.2", "encrypted"),
        ("127.0.0.1", "ssl-mode=VERIFY_CA&ssl-ca={}/ca.pem", "encrypted"),
        ("localhost", "ssl-mode=VERIFY_CA&ssl-ca={}/other-ca.pem", "refused"),
        ("localhost", "ssl-ca={}/other-ca.pem", "refused"),
        ("localhost", "ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.pem", "encrypted"),
        ("127.0.0.1", "ssl-mode=VERIFY_IDENTITY&ssl-ca={}/ca.pem", "refused"),
        ("localhost", "ssl-mode=VERIFY_IDENTITY", "refused"),
    ],
)
def test_each_ssl_mode_does_what_it_says(mysql, certified, host, parameters, outcome):
    url = f"{LOGIN}@{host}:{mysql.port}?{parameters.format(certified)}"
    if outcome == "refused":
        assert reason(url) == "tls"
    else:
        assert bool(cipher(url)) == (outcome == "encrypted")


def test_a_client_certificate_is_presented(mysql, certified):
    mysql.execute("CREATE USER certified REQUIRE X509")
    try:
        url = f"mysql://certified:@127.0.0.1:{mysql.port}"
        assert reason(url) == "login"
        assert cipher(f"{url}?ssl-cert={certified}/client.pem&ssl-key={certified}/client.pem")
    finally:
        mysql.execute("DROP USER certified")


def packet(number, payload):
    return len(payload).to_bytes(3, "little") + bytes([number]) + payload


# Protocol 10, with 4.1 logins and plugins, and no TLS.
GREETING = packet(
    0, b"\x0a8.4.0\0" + b"\1\0\0\0" + b"s" * 8 + b"\0\x00\x82\xff\2\0\x08\0\x15" + bytes(10) + b"s" * 12 + b"\0x\0"
)


@pytest.mark.parametrize(
    ("replies", "parameters", "expected", "answers"),
    [
        ([GREETING], "ssl-mode=REQUIRED", "tls", 0),
        ([GREETING, packet(2, b"\xfemysql_clear_password\0")], "", "tls", 1),
        ([b"SSH-2.0-OpenSSH\r\n"], "", "error", 0),
        ([packet(0, b"\x0a")], "", "error", 0),
    ],
    ids=["TLS is required", "clear text is asked for", "another protocol", "a short greeting"],
)
def test_a_server_that_cannot_be_trusted_with_the_password_never_gets_it(replies, parameters, expected, answers):
    received = []

    def play(listener):
        with listener.accept()[0] as client:
            for reply in replies:
                client.sendall(reply)
                received.append(client.recv(4096))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = threading.Thread(target=play, args=(listener,), daemon=True)
        server.start()
        assert reason(f"{LOGIN}@127.0.0.1:{listener.getsockname()[1]}?{parameters}") == expected
        server.join()
    assert len(list(filter(None, received))) == answers
    assert MONITOR_PASSWORD.encode() not in b"".join(received)
