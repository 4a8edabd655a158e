from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.cli.main import main
from tests.servers.http import get, scrape
from tests.servers.processes import wait_until


def test_blockers_prints_the_tree_and_postgresqls_statements(stage, capsys):
    scene = stage.pile_up(3)
    main(["blockers", "--db", stage.monitor_url])
    printed = capsys.readouterr().out
    assert printed.index(f"pg_cancel_backend({scene.ddl})") < printed.index(f"pg_terminate_backend({scene.holders[0]})")
    assert "public.orders" in printed
    assert "KILL" not in printed
    assert "private" not in printed


def test_check_passes_with_the_role_and_gives_the_grant_without_it(postgresql, capsys):
    assert main(["check", "--db", postgresql.monitor_url]) == 0
    assert main(["check", "--db", postgresql.app_url]) != 0
    assert "GRANT pg_read_all_stats TO app;" in capsys.readouterr().out


def test_the_metrics_and_the_page_name_the_root_in_postgresqls_words(stage):
    scene = stage.pile_up(12)
    with poolwatch.serve("127.0.0.1:0", db=[f"main={stage.monitor_url}"], registry=CollectorRegistry()) as server:
        metrics = scrape(f"{server.url}/metrics")
        status = wait_until(lambda: "pg_cancel" in (page := get(f"{server.url}/api/status")) and page, interval=0.5)
    assert metrics.value("db_root_blocker_session_id", schema="public", table="orders") == scene.holders[0]
    assert metrics.value("db_waiting_ddl_session_id", schema="public", table="orders") == scene.ddl
    assert metrics.value("db_info", engine="postgresql", cancel_statement="SELECT pg_cancel_backend(<id>)") == 1
    assert f"pg_cancel_backend({scene.ddl})" in status
    assert "s3cret" not in metrics.text + status
