from dataclasses import replace

import pytest

from poolwatch.databases.engine import QueryError
from poolwatch.databases.target import TaskTable

JOBS = TaskTable("public", "jobs", "status", "since", pending=("new",), working=("running", "paused"))
HOUR = pytest.approx(3600, abs=120)


def create_jobs(stage, time_type="timestamptz", an_hour_ago="now() - interval '1h'", index="(status, since)"):
    stage.execute(
        f"CREATE TABLE jobs (id serial PRIMARY KEY, status varchar(20), since {time_type})",
        f"INSERT INTO jobs (status, since) VALUES ('new', {an_hour_ago}), ('new', NULL), ('running', NULL)",
        "GRANT SELECT (status, since) ON jobs TO monitor",
        f"CREATE INDEX ON jobs {index}" if index else "SELECT",
    )


def figures(sample):
    return [(one.status, one.phase, one.rows, one.oldest_seconds) for one in sample.statuses]


def test_each_status_has_its_rows_and_oldest_age(stage, reader):
    create_jobs(stage)
    expected = [("new", "pending", 2, HOUR), ("running", "working", 1, None), ("paused", "working", 0, 0)]
    assert figures(reader.task_table(JOBS)) == expected


@pytest.mark.parametrize(
    ("time_type", "an_hour_ago", "zone"),
    [
        ("timestamptz", "now() - interval '1h'", "-03:00"),
        ("timestamp", "now() AT TIME ZONE 'America/Denver' - interval '1h'", ""),
        ("timestamp", "now() AT TIME ZONE 'Asia/Kolkata' - interval '1h'", "+05:30"),
        ("timestamp", "now() AT TIME ZONE 'UTC' - interval '4h 30min'", "-03:30"),
        ("timestamp", "now() AT TIME ZONE 'Asia/Tokyo' - interval '1h'", "Asia/Tokyo"),
        ("bigint", "(extract(epoch FROM now()) - 3600) * 1000", ""),
    ],
)
def test_the_age_is_right_for_each_type_and_zone(stage, reader_of, time_type, an_hour_ago, zone):
    stage.execute(f"ALTER DATABASE {stage.database} SET timezone = 'America/Denver'")
    create_jobs(stage, time_type, an_hour_ago)
    assert reader_of(stage.monitor_url).task_table(replace(JOBS, time_zone=zone)).statuses[0].oldest_seconds == HOUR


@pytest.mark.parametrize("index", ["", "(since)", "(since, status)", "(since) WHERE status = 'new'"])
def test_a_full_scan_of_the_table_or_of_an_index_is_refused_with_the_index_that_fixes_it(stage, reader, index):
    create_jobs(stage, index=index)
    with pytest.raises(QueryError, match="full scan") as refusal:
        reader.task_table(JOBS)
    stage.execute(str(refusal.value).partition("index: ")[2])
    assert reader.task_table(JOBS).statuses[0].rows == 2


@pytest.mark.parametrize("index", ["(status)", "USING hash (status)", "(since) WHERE status <> 'done'"])
def test_any_index_that_finds_the_statuses_will_do(stage, reader, index):
    create_jobs(stage, index=index)
    assert reader.task_table(JOBS).statuses[0].rows == 2


def test_names_and_statuses_stay_text_in_a_partitioned_table_with_an_enum(stage, reader):
    stage.execute(
        'CREATE SCHEMA "my {app}"',
        "CREATE TYPE phase AS ENUM ('it''s \\ 100%', 'done')",
        'CREATE TABLE "my {app}"."Jo""bs;" (id int, "St atus" phase, "é" timestamptz) PARTITION BY RANGE (id)',
        'CREATE TABLE part PARTITION OF "my {app}"."Jo""bs;" DEFAULT',
        'CREATE INDEX ON "my {app}"."Jo""bs;" ("St atus")',
        "INSERT INTO part VALUES (1, 'it''s \\ 100%', now() - interval '1h')",
        'GRANT USAGE ON SCHEMA "my {app}" TO monitor',
        'GRANT SELECT ON "my {app}"."Jo""bs;" TO monitor',
    )
    table = TaskTable("my {app}", 'Jo"bs;', "St atus", "é", pending=("it's \\ 100%",))
    assert figures(reader.task_table(table)) == [("it's \\ 100%", "pending", 1, HOUR)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("REVOKE SELECT ON jobs FROM monitor", r'GRANT SELECT \("status", "since"\) ON "public"."jobs"'),
        ("ALTER TABLE jobs ENABLE ROW LEVEL SECURITY", "row-level security"),
        ("DROP TABLE jobs", "the database that the target's URL names"),
        ("ALTER TABLE jobs ALTER since TYPE text USING 'private'", "the time column is not"),
        ("BEGIN; LOCK jobs", "does not wait for a lock"),
    ],
)
def test_a_table_that_cannot_be_read_says_why_and_never_reads_as_empty(stage, reader, change, message):
    create_jobs(stage)
    stage.session(change, user="postgres")
    with pytest.raises(QueryError, match=message) as failure:
        reader.task_table(JOBS)
    assert "private" not in str(failure.value)
    assert reader.snapshot().locks.waiters["metadata"] == 0
