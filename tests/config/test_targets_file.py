import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from poolwatch.config.targets_file import read_targets
from poolwatch.databases.target import Target, TaskTable
from poolwatch.errors import ConfigError

FULL = """\
targets:
  - &main
    name: main
    url: mysql://monitor@db.example
    password_file: secret
    slow_query_seconds: 2.5
    core_tables: [shop.orders]
    labels: {database: 007}
    task_tables:
      - table: shop.jobs
        status_column: status
        time_column: updated_at
        pending: [NO, 010]
        working: [on]
        interval_seconds: 60
        time_zone: +10:00
  - <<: *main
    name: replica
    task_tables:
"""
ONE = "targets:\n  - url: mysql://u:hunter2@db\n"
TASKS = ONE + "    task_tables:\n      - {table: a.b, status_column: s, time_column: t"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "secret").write_text("hunter2\n")

    def read(text):
        (tmp_path / "targets.yml").write_bytes(text.encode(errors="surrogateescape"))
        return read_targets(tmp_path / "targets.yml")

    return read


def test_every_key_reaches_the_target_as_it_was_written(read, tmp_path):
    main, replica = read(FULL)
    assert main == Target(
        "main",
        "mysql",
        "mysql://monitor@db.example",
        password_file=tmp_path / "secret",
        slow_query_seconds=2.5,
        core_tables=(("shop", "orders"),),
        task_tables=(TaskTable("shop", "jobs", "status", "updated_at", ("NO", "010"), ("on",), 60, "+10:00"),),
        labels=(("database", "007"),),
    )
    assert (replica.name, replica.url, replica.task_tables) == ("replica", main.url, ())


def test_a_file_from_a_windows_editor_reads_as_a_clean_one(read):
    assert read("\ufeff" + FULL.replace("\n", " \t\r\n").rstrip()) == read(FULL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the top level: it needs a value for `targets`"),
        ("target: []", r"the key `target` is unknown \(did you mean `targets`\?\); allowed: targets"),
        (ONE + "    pasword_file:", r"targets\[0]: the key `pasword_file` is unknown .*allowed: name, url, "),
        (TASKS + ", workin: [a]}", r"targets\[0].task_tables\[0]: the key `workin` is unknown .* pending, working"),
        (ONE + "    url: mysql://other", "line 3: .*the key `url` is given twice"),
        (ONE + "    slow_query_seconds: 10s", r"targets\[0].slow_query_seconds: expected a number, got text"),
        (ONE + "    slow_query_seconds: nan", "slow_query_seconds: expected a number"),
        (ONE + "    core_tables: [orders]", "core_tables: write 'orders' as SCHEMA.TABLE"),
        (ONE + "    labels: {__address__: x}", "labels: '__address__' is not allowed"),
        (ONE + "    password_file: gone", "gone: cannot read it"),
        (ONE + "\tname: a", "line 3: .*tab"),
        (ONE + "    name: \udce9", "line 3: this is not UTF-8"),
        (ONE + "    password_env: *hunter2", "line 3: .*undefined alias"),
        (ONE + "    password_env: !hunter2 a", "line 3: .*tag"),
        (TASKS + "}", "needs statuses"),
        (TASKS + ", pending: [a], working: [a]}", "each listed once"),
        (TASKS + ", pending: [a], interval_seconds: 0}", "interval_seconds: expected a number >= 1"),
        ("targets:\n  - {url:mysql://u:hunter2@db}", "a key is unknown"),
        ("targets:\n  - mysql://u:hunter2@db", r"targets\[0]: expected keys and values, got text"),
        ("targets:\n  - name: a", "needs a url or a defaults_file"),
        ("targets:\n  - url: mysql://u:hunter2", r"targets\[0]: the URL's host or port"),
        pytest.param("targets:\n" + "  - url: mysql://a\n" * 1001, "length <= 1000", id="too many"),
        pytest.param("targets: " + "[" * 2000, "nesting", id="too deep"),
    ],
)
def test_an_error_names_the_file_and_the_key_and_no_secret(read, text, cause):
    with pytest.raises(ConfigError, match=f"targets.yml.*{cause}") as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    start=st.integers(0, len(FULL)),
    length=st.integers(0, 30),
    damage=st.lists(st.sampled_from([*"[]{}:,-?&*!|>'\"#\n \t~\x01.`", "<<", "!!int ", "!!set ", "!!binary "])),
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read, start, length, damage):
    try:
        outcome = read(FULL[:start] + "".join(damage) + FULL[start + length :])
    except ConfigError as error:
        outcome = str(error)
    assert "targets.yml" in outcome or all(isinstance(target, Target) for target in outcome)
