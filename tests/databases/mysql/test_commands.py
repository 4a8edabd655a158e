import json
import subprocess
import sys

from poolwatch.cli.main import main
from tests.databases.mysql.looking import account
from tests.servers.http import scrape
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require
from tests.staging.mysql import staged


def test_serve_shows_201_waiters_the_table_and_only_the_holder_and_promtool_accepts_it(mysql, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "poolwatch", "serve", "--db", mysql.monitor_url, "--web.listen-address", address]
    with staged(mysql) as stage, running(command, tmp_path / "log"):
        scene = stage.pile_up(readers=200)
        metrics = wait_until(
            lambda: (found := scrape(f"http://{address}/metrics")).series("db_root_blockers") and found,
            ignoring=OSError,
        )
    table = {"schema": stage.schema, "table": "orders"}
    root = {"kind": "metadata", **table, "user": "app", "state": "idle_in_transaction"}
    assert metrics.value("db_lock_waiters", kind="metadata") == metrics.value("db_table_lock_waiters", **table) == 201
    assert metrics.value("db_root_blockers") == metrics.value("db_root_sessions") == 1
    assert metrics.value("db_root_blocker_waiters", **root) == 201
    assert metrics.value("db_root_blocker_session_id", **root) == scene.holders[0]
    assert metrics.value("db_waiting_ddl_session_id", **table) == scene.ddl
    assert not [text for text in ("ALTER TABLE", "private-default", MONITOR_PASSWORD) if text in metrics.text]
    promtool = [require("prometheus").program("promtool"), "check", "metrics"]
    result = subprocess.run(promtool, input=metrics.text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_blockers_prints_the_tree_and_the_remedies_and_runs_none(sighted, capsys):
    scene = sighted.pile_up(readers=4)
    assert main(["blockers", "--db", sighted.server.monitor_url]) == 0
    text = capsys.readouterr().out
    expected = [
        f"ROOT session {scene.holders[0]}, user app, ",
        "from localhost, 0 rows changed, idle in transaction",
        "holding up 5",
        f"    session {scene.ddl}, user app, ",
        f"waiting for a metadata lock on {sighted.schema}.orders",
        "ALTER TABLE orders ADD COLUMN note VARCHAR(?) DEFAULT ?",
        "        4 sessions, waiting",
        "choose one, the cheapest first",
        f"KILL QUERY {scene.ddl};",
        f"KILL {scene.holders[0]};  -- Ends the root session, which rolls back",
    ]
    positions = [text.index(part) for part in expected]
    assert positions == sorted(positions)
    assert "private-default" not in text

    assert main(["blockers", "--json", "--db", sighted.server.monitor_url]) == 0
    (target,) = json.loads(capsys.readouterr().out)["targets"]
    (root,) = target["tree"]
    assert (root["sessions"], root["held_up"]) == (scene.holders, 5)
    assert sorted(root["children"][0]["children"][0]["sessions"]) == scene.readers


def test_blockers_lists_a_running_ddl_as_a_suspect_where_it_cannot_see_holders(blind, capsys):
    alter = blind.running_alter()
    blind.crowd(2)
    main(["blockers", "--db", blind.server.monitor_url])
    text = capsys.readouterr().out
    assert "Blocker unknown, holding up 2" in text
    assert f"session {alter}" in text.partition("Suspects")[2]
    assert "KILL" not in text


def test_blockers_never_calls_a_server_calm_that_it_cannot_see(stock, capsys):
    stock.pile_up(readers=1)
    with account(stock.server) as url:
        main(["blockers", "--db", url])
    text = capsys.readouterr().out
    assert "No session is waiting" not in text
    assert "cannot see other users' sessions" in text


def test_a_name_cannot_write_control_characters_to_the_terminal(sighted, capsys):
    sighted.create_table("a\x1b[2Jb")
    sighted.session("LOCK TABLES `a\x1b[2Jb` WRITE")
    sighted.crowd(1, "SELECT * FROM `a\x1b[2Jb`")
    main(["blockers", "--db", sighted.server.monitor_url])
    text = capsys.readouterr().out
    assert "\x1b" not in text
    assert r"a\x1b[2Jb" in text


def test_check_passes_with_the_documented_grants_and_gives_the_fix_without_them(mysql, capsys):
    assert main(["check", "--db", mysql.monitor_url]) == 0
    assert "MISSING" not in capsys.readouterr().out
    with account(mysql) as url:
        assert main(["check", "--db", url]) == 3
    text = capsys.readouterr().out
    assert "GRANT PROCESS ON *.* TO `limited`@`%`;" in text
    assert "GRANT SELECT ON performance_schema.* TO `limited`@`%`;" in text


def test_check_tries_each_task_table(mysql, tmp_path, capsys):
    task_table = {"table": "nowhere.jobs", "status_column": "s", "time_column": "t", "pending": ["new"]}
    config = tmp_path / "targets.yml"
    config.write_text(json.dumps({"targets": [{"url": mysql.monitor_url, "task_tables": [task_table]}]}))
    assert main(["check", "--config.file", str(config)]) == 3
    assert "GRANT SELECT (`s`, `t`) ON `nowhere`.`jobs`" in capsys.readouterr().out


def test_a_failed_login_is_one_line_with_no_password(mysql, capsys):
    for command in ("check", "blockers"):
        assert main([command, "--db", mysql.monitor_url.replace(MONITOR_PASSWORD, "wrong-s3cret")]) == 1
        (line,) = capsys.readouterr().out.splitlines()
        assert "down (login)" in line
        assert "s3cret" not in line
