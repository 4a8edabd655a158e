"""From flags, URLs, option files and the environment to where and how to connect."""

import argparse
import os
import ssl
from urllib.parse import quote

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from poolwatch.cli.options import add_database_arguments, add_web_arguments, targets_from
from poolwatch.config.address import parse_address
from poolwatch.config.targets import parse_db
from poolwatch.databases.mysql.settings import settings_for
from poolwatch.errors import ConfigError


def targets(*flags):
    parser = argparse.ArgumentParser()
    add_database_arguments(parser)
    return targets_from(parser.parse_args(map(str, flags)))


@pytest.fixture
def option_file(tmp_path):
    def write(*lines):
        path = tmp_path / "my.cnf"
        path.write_text("\n".join(["[client]", "no-beep", *lines]))
        path.chmod(0o600)
        return path

    return write


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("mysql://u:p=q@db.example", "db.example:3306"),
        ("main=mariadb://u:p@db.example/shop", "main"),
        ("mysql://cluster%3Atenant:p@db.example", "db.example:3306"),
        ("postgresql://u@db.example/x?password=pwd%3Da&port=1", "db.example:1"),
        ("MySQL://u@[::1]:33062", "[::1]:33062"),
        ("mysql://u@/?socket=/run/my%20sql.sock", "/run/my sql.sock"),
        ("mysql://u:p@ss@db.example?ssl_mode=required", "db.example:3306"),
    ],
)
def test_a_target_is_named_after_its_address_unless_given_a_name(text, name):
    assert parse_db(text).name == name


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u:hunter2@db", "starts with one of mysql://"),
        ("redis://u:hunter2@db", "starts with one of mysql://"),
        ("mysql://u:hunter2", "host or port"),
        ("mysql://u:hunter2@db:99999", "host or port"),
        ("mysql://u:hunter2@db:0", "host or port"),
        ("mysql://u:hunter2@[::1", "host or port"),
        ("mysql://u:hunter2@d b", "host or port"),
        ("mysql://u:12/hunter2@db", "percent-encoded"),
        ("mysql://u:12?hunter2=@db", "percent-encoded"),
        ("mysql://u:12#hunter2@db", "percent-encoded"),
        ("mysql://u:hunter2@db?sslmode=required", "unknown parameter 'sslmode'; allowed: .*ssl-mode"),
        ("mysql://u:hunter2@db?ssl-mode=verify", "ssl-mode must be one of DISABLED"),
        ("mysql://u:hunter2@db?ssl-mode=required&ssl-mode=disabled", "one value"),
        ("mysql://u:hunter2@db?ssl-mode=verify_ca", "needs ssl-ca"),
        ("mysql://u:hunter2@db?ssl-ca=/no/such.pem", "ssl-ca names '/no/such.pem'"),
        ("mysql://u%3Ahunter2@db", "user name holds a colon"),
        ("mysql://u;pwd=hunter2@db", "user seems to hold a password"),
        ("mysql://u@db?socket=/s;password=hunter2", "socket seems to hold a password"),
        ("postgresql://u%3Ahunter2@db/x", "user name holds a colon"),
        ("postgresql://u@db/x;password=hunter2", "dbname seems to hold a password"),
        ("postgresql://u@db/x&password=hunter2", "dbname seems to hold a password"),
        ("postgresql://u@db/x%3FPassword%3Dhunter2", "dbname seems to hold a password"),
        ("postgresql://u@db;password=hunter2/x", "host seems to hold a password"),
        ("postgresql://u%3Ahunter2%40db/x", "host seems to hold a password"),
        ("postgresql://u@db/x?sslmode=require%20password%3Dhunter2", "sslmode seems to hold a password"),
        ("=mysql://u:hunter2@db", "name before the = is empty"),
        ("a\nb=mysql://u:hunter2@db", "printable"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause_and_without_its_password(text, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        parse_db(text)
    assert "hunter2" not in str(caught.value)


@given(st.text(st.characters(codec="utf-8")))
def test_any_percent_encoded_password_arrives_whole(password):
    assert settings_for(parse_db(f"mysql://u:{quote(password, safe='')}@db")).password == password.encode()


@given(st.lists(st.sampled_from([*"@:/?#[]=&%\\ 1é", "hunter2", "://"]), max_size=8).map("".join))
def test_a_password_that_is_not_encoded_never_reaches_a_name_or_an_error(password):
    try:
        shown = repr(parse_db(f"mysql://u:{password}@db"))
    except ConfigError as error:
        shown = str(error)
    assert "hunter2" not in shown


def test_an_option_file_alone_is_a_target(option_file):
    path = option_file("host=db", "loose_port=3307", "user=u", "password=a", "[poolwatch]", "user=monitor")
    (target,) = targets("--defaults-file", path)
    settings = settings_for(target)
    assert (target.name, settings.user, settings.password) == ("db:3307", "monitor", b"a")


@pytest.mark.parametrize(
    ("lines", "url", "address"),
    [
        (["socket=/s", "port=1"], "mysql://", "/s"),
        (["socket=/s"], "mysql://localhost", "/s"),
        (["socket=/s"], "mysql://localhost:33062", "localhost:33062"),
        (["socket=/s"], "mysql://127.0.0.1", "127.0.0.1:3306"),
        (["socket=/s", "protocol=TCP"], "mysql://", "localhost:3306"),
    ],
)
def test_the_socket_stands_for_localhost_alone(option_file, lines, url, address):
    assert parse_db(url, defaults_file=option_file(*lines)).name == address


def test_a_password_comes_from_the_first_source_that_has_one(option_file, tmp_path, monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", "ambient")
    monkeypatch.setenv("SECRET", "variable")
    (tmp_path / "secret").write_bytes("\ufefffïle \r\n\r\n".encode())
    defaults = ("--defaults-file", option_file("password=options"))
    expected = {
        "ambient": ("--db=mysql://u@db",),
        "options": ("--db=mysql://u@db", *defaults),
        "url": ("--db=mysql://u:url@db", *defaults),
        "variable": ("--db=mysql://u:url@db", "--db.password-env=SECRET"),
        "fïle": ("--db=mysql://u:url@db", "--db.password-file", tmp_path / "secret"),
    }
    for password, flags in expected.items():
        assert settings_for(*targets(*flags)).password.decode() == password


@pytest.mark.parametrize(
    ("lines", "required", "verifies", "checks_name"),
    [
        ([], False, False, False),
        (["ssl"], True, False, False),
        (["ssl-ca={}"], True, True, False),
        (["ssl-ca={}", "ssl-mode=REQUIRED"], True, False, False),
        (["ssl_ca={}", "ssl-verify-server-cert"], True, True, True),
        (["ssl-verify-server-cert", "disable-ssl-verify-server-cert"], False, False, False),
    ],
)
def test_tls_options_imply_the_mode_that_they_do_in_the_client(
    option_file, tmp_path, lines, required, verifies, checks_name
):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    path = option_file(*(line.format(tmp_path / "ca.pem") for line in lines))
    tls = settings_for(parse_db("mysql://db", defaults_file=path)).tls
    assert (tls.required, tls.context.verify_mode == ssl.CERT_REQUIRED) == (required, verifies)
    assert tls.context.check_hostname == checks_name


def test_a_tls_option_that_cannot_be_applied_is_refused_unless_it_is_loose(option_file):
    with pytest.raises(ConfigError, match=r"my.cnf: 'sslmode' is not a TLS option .* ssl-mode"):
        targets("--defaults-file", option_file("sslmode=VERIFY_IDENTITY"))
    assert targets("--defaults-file", option_file("loose-ssl-fips-mode=OFF"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--db=mysql://a@db", "--db=mariadb://b@db"], "2 targets are named 'db:3306'"),
        (["--db=mysql://db", "--db=db2"], "--db number 2: a database URL"),
        (["--db=mysql://db", "--db.password-env=hunter2"], "variable .* is not set"),
        (["--db=mysql://db", "--db.password-file=/no/such"], "/no/such: cannot read it"),
        (["--db.password-file=/no/such"], "go with --db"),
        (["--defaults-file", os.devnull], r"no options under \[client]"),
        (["--defaults-file=/no/such"], "/no/such: cannot read it"),
    ],
)
def test_flags_that_cannot_work_are_refused_at_the_start(flags, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        targets(*flags)
    assert "hunter2" not in str(caught.value)


def test_the_listener_is_on_loopback_unless_the_environment_or_a_flag_says_otherwise(monkeypatch):
    def address(*flags):
        parser = argparse.ArgumentParser()
        add_web_arguments(parser)
        return parser.parse_args(flags).listen_address

    monkeypatch.delenv("POOLWATCH_LISTEN_ADDRESS", raising=False)
    assert address() == "127.0.0.1:10480"
    monkeypatch.setenv("POOLWATCH_LISTEN_ADDRESS", ":1")
    assert (address(), address("--web.listen-address=:2")) == (":1", ":2")


def test_listen_addresses_are_those_of_the_official_exporters():
    assert [parse_address(one) for one in (":1", "[::1]:2", "localhost:0")] == [("", 1), ("::1", 2), ("localhost", 0)]
    for wrong in ("10480", "localhost", "::1:2", "a:65536", "http://a:1"):
        with pytest.raises(ConfigError, match="HOST:PORT"):
            parse_address(wrong)
