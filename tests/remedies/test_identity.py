"""Who the root is, and what must not get out while saying so."""

import json

import psycopg
import pymysql
import pytest

from poolwatch.cli.main import main
from tests.conftest import MYSQL_FLAVOURS
from tests.databases.mysql.looking import exposition
from tests.remedies.scenes import SERVERS, snapshot, stage_on
from tests.servers import mysql, postgresql


@pytest.mark.parametrize("server", SERVERS)
def test_the_roots_program_host_and_rows_are_shown_and_no_address_is_exported(request, capsys, server):
    program = "billing - 192.0.2.7:4000"
    with stage_on(server, request) as stage:
        login = {"host": "127.0.0.1", "port": stage.server.port, "user": "app"}
        if server == "postgresql":
            root = psycopg.connect(
                **login, password=postgresql.APP_PASSWORD, dbname=stage.database, application_name=program
            )
        else:
            root = pymysql.connect(**login, password=mysql.APP_PASSWORD, database=stage.schema, program_name=program)
        with root:
            root.cursor().execute("UPDATE orders SET n = 7")
            stage.block("ALTER TABLE orders ADD note int")
            metrics = exposition(snapshot(stage))
            for flags in ([], ["--json"]):
                main(["blockers", *flags, "--db", stage.server.monitor_url])
    text, brace, rest = capsys.readouterr().out.partition("{")
    (shown,) = json.loads(brace + rest)["targets"][0]["tree"]
    rows = None if server == "postgresql" else 3
    assert (shown["program"], shown["rows_changed"]) == (program, rows)
    assert shown["host"] in ("127.0.0.1", "localhost")
    assert f"user app, program {program}, from {shown['host']}{', 3 rows changed' if rows else ''}, idle" in text
    assert metrics.value("db_root_blocker_program_info", program="billing") == 1
    assert [one.value for one in metrics.series("db_root_blocker_rows_changed")] == [rows] * bool(rows)
    labels = [value for one in metrics.samples for name, value in one.labels.items() if name != "target"]
    assert [value for value in labels if "192.0" in value or shown["host"] in value] == []


@pytest.mark.parametrize(
    ("setting", "encoding", "alias"),
    [
        ("NAMES cp932", "cp932", "`チーム`"),
        ("NAMES cp932", "cp932", "チ"),
        ("NAMES gbk", "gbk", "`乣`"),
        ("NAMES big5", "big5", "`亡`"),
        ("sql_mode = MSSQL", "ascii", "[it's]"),
    ],
)
@pytest.mark.parametrize("server", MYSQL_FLAVOURS)
def test_no_literal_gets_out_where_the_quoting_cannot_be_trusted(request, capsys, server, setting, encoding, alias):
    if "MSSQL" in setting and server != "mariadb":
        pytest.skip("only MariaDB quotes names with brackets")
    statement = f"SELECT * FROM `orders` AS {alias} WHERE n = 4242 OR n = 'card-4242' ORDER BY `id`"
    assert b"`" in alias.strip("`").encode(encoding) or "MSSQL" in setting
    with stage_on(server, request) as stage:
        stage.session("LOCK TABLES orders WRITE")
        stage.block(statement.encode(encoding), session=stage.session(f"SET {setting}"))
        main(["blockers", "--db", stage.server.monitor_url])
        shown = capsys.readouterr().out + repr(
            [one.statement for one in snapshot(stage, detail=True).sessions.values()]
        )
    assert "SELECT * FROM `orders` AS" in shown
    assert "4242" not in shown
