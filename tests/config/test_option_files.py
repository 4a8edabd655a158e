"""The option-file reader, against the real my_print_defaults."""

import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poolwatch.databases.mysql.option_file import read_options
from poolwatch.errors import ConfigError
from tests.servers.programs import require

GROUPS = ("client", "mysql")
PIECES = [*"\"'\\#;= \t[]!ansbé%$", "\udce9", "\udca0", "\\\\", '\\"', "password", "\n", "\r\n"]
LINES = st.one_of(
    st.sampled_from(["[client]", "[CLIENT] # x", "[mysqld]", "[ client]", "[mysql ]x", "[client", "; a=b", "!other"]),
    st.lists(st.sampled_from(PIECES), max_size=10).map(lambda pieces: "password=" + "".join(pieces)),
    st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: " k" + "".join(pieces)),
)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    program = require("mysql-8.4").program("my_print_defaults")
    home = {"HOME": str(tmp_path_factory.mktemp("home"))}

    def run(path):
        result = subprocess.run([program, f"--defaults-file={path}", "--show", *GROUPS], capture_output=True, env=home)
        return None if result.returncode else result.stdout.decode(errors="surrogateescape")

    return run


def ours(path):
    try:
        options = read_options(path, GROUPS)
    except ConfigError:
        return None
    return "".join(f"--{name}\n" if value is None else f"--{name}={value}\n" for name, value in options)


def write(path, text):
    path.write_bytes(text.encode(errors="surrogateescape"))
    path.chmod(0o600)
    return path


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("password = plain  ", "plain"),
        ("password=ab#comment", "ab"),
        ('password="ab#cd" # comment', "ab#cd"),
        ("password='a\"b'", 'a"b'),
        (r"password=a\sb\\c\qd", r"a b\c\qd"),
        ("password=a;b=c%d", "a;b=c%d"),
        ("password=it's#kept", "it's#kept"),
        ('password=""', ""),
    ],
)
def test_a_password_is_read_as_the_mysql_client_reads_it(reference, tmp_path, line, password):
    path = write(tmp_path / "my.cnf", f"[client]\n{line}\n")
    assert ours(path) == reference(path) == f"--password={password}\n"


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(lines=st.lists(LINES, max_size=6))
def test_any_file_is_read_or_refused_as_my_print_defaults_does(reference, tmp_path, lines):
    path = write(tmp_path / "my.cnf", "\n".join(["[client]", *lines, ""]))
    assert ours(path) == reference(path)


def test_includes_are_followed_in_order_and_leave_the_group_as_it_was(reference, tmp_path):
    (tmp_path / "conf.d").mkdir()
    for name in ("b.cnf", "a.cnf", "c.bak"):
        write(tmp_path / "conf.d" / name, f"[client]\nfrom={name}\n[mysqld]\nport=1\n")
    write(tmp_path / "open.cnf", "[client]\nfrom=open\n").chmod(0o666)
    includes = f"!includedir {tmp_path}/conf.d\n!include {tmp_path}/open.cnf\n"
    path = write(tmp_path / "my.cnf", f"[client]\n{includes}user=last\n")
    assert ours(path) == reference(path) == "--from=a.cnf\n--from=b.cnf\n--user=last\n"


@pytest.mark.parametrize("directive", ["!include {}/missing.cnf", "!includedir {}/missing", "!include {}/my.cnf"])
def test_a_missing_or_circular_include_ends_as_it_does_in_the_client(reference, tmp_path, directive):
    path = write(tmp_path / "my.cnf", f"[client]\nuser=a\n{directive.format(tmp_path)}\n")
    assert ours(path) == reference(path)


def test_includes_that_multiply_are_refused(tmp_path):
    path = write(tmp_path / "my.cnf", f"!include {tmp_path}/my.cnf\n" * 10)
    with pytest.raises(ConfigError, match="limit of 1000 files"):
        read_options(path, GROUPS)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_from_any_editor_reads_as_a_clean_one(tmp_path, newline):
    path = write(tmp_path / "my.cnf", '\ufeff[client] \nuser = a\t\n\npassword="b c"'.replace("\n", newline))
    assert read_options(path, GROUPS) == [("user", "a"), ("password", "b c")]


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [
        ("password=hunter2\n", 0o600, r"my.cnf, line 1: an option comes before any group"),
        ("\n[client password=hunter2\n", 0o600, r"my.cnf, line 2: .* no closing ]"),
        ("[client]\npassword=hunter2\n", 0o666, "anyone may write to it"),
        ("[\0c\0hunter2", 0o600, "save it as UTF-8"),
        ("#hunter2" * 200_000, 0o600, "limit of 1 MiB"),
    ],
    ids=["no group", "open group", "world-writable", "UTF-16", "huge"],
)
def test_an_error_names_its_cause_and_quotes_no_line(tmp_path, text, mode, cause):
    path = write(tmp_path / "my.cnf", text)
    path.chmod(mode)
    with pytest.raises(ConfigError, match=cause) as caught:
        read_options(path, GROUPS)
    assert "hunter2" not in str(caught.value)
