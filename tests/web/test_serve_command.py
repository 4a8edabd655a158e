"""`poolwatch serve`, as a process, alone and in a fleet."""

import json
import signal
import subprocess

import pytest

from tests.servers.exporter import POOLWATCH, exporter, fleet_file
from tests.servers.http import get
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.processes import wait_until
from tests.servers.prometheus import prometheus_server, promtool
from tests.servers.proxy import hung_port
from tests.staging.mysql import staged


def sessions_of_monitor(server):
    return server.execute("SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'monitor'")[0][0]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_serves_a_valid_exposition_and_stops_cleanly_beside_a_hung_target(mysql, tmp_path, stop):
    option_file = tmp_path / "my.cnf"
    option_file.write_text(f"[client]\nuser=monitor\npassword='{MONITOR_PASSWORD}'\nsocket={mysql.socket}\n")
    option_file.chmod(0o600)
    aborted = mysql.execute("SHOW GLOBAL STATUS LIKE 'Aborted_clients'")
    with hung_port() as port:
        targets = ["--db=main=mysql://", f"--db=mysql://127.0.0.1:{port}", f"--defaults-file={option_file}"]
        with exporter(*targets, "--log.level=debug") as served:
            assert served.scrape("/probe?target=main").value("db_up") == 1
            metrics = served.scrape(headers={"X-Prometheus-Scrape-Timeout-Seconds": "2"})
            promtool("check", "metrics", stdin=metrics.text)
            assert metrics.value("process_threads") > 1
            served.process.send_signal(stop)
            assert served.process.wait(30) == 0
            log = served.log.read_text()
    assert MONITOR_PASSWORD not in log + metrics.text
    assert "Traceback" not in log
    assert mysql.execute("SHOW GLOBAL STATUS LIKE 'Aborted_clients'") == aborted


def test_a_first_login_works_without_tls(mysql):
    mysql.execute("FLUSH PRIVILEGES")  # Empties the server's cache of logins.
    with exporter("--db", mysql.monitor_url + "?ssl-mode=DISABLED") as served:
        assert served.scrape().value("db_up") == 1


def test_bad_input_is_one_line_and_a_failing_status():
    with hung_port() as taken:
        for flag, cause in [
            ("--db=mysql://u:hunter2@db:port", "host or port is malformed"),
            (f"--web.listen-address=127.0.0.1:{taken}", "already in use"),
            ("--config.file=/no/such.yml", "/no/such.yml: cannot read it"),
        ]:
            command = [*POOLWATCH, "serve", "--web.listen-address=127.0.0.1:0", flag]
            result = subprocess.run(command, capture_output=True, text=True, timeout=60)
            (line,) = result.stderr.splitlines()
            assert (result.returncode, cause in line, "hunter2" in line) == (1, True, False)


def test_sighup_reloads_the_targets_and_a_bad_file_keeps_the_old_ones(mysql, tmp_path):
    config = tmp_path / "targets.yml"

    def write(*names):
        config.write_text(json.dumps({"targets": [{"name": name, "url": mysql.monitor_url} for name in names]}))

    def up():
        return [one.labels["target"] for one in served.scrape().series("db_up") if one.value]

    write("a", "b", "c")
    with exporter(f"--config.file={config}") as served:
        assert up() == ["a", "b", "c"]
        write("b", "d")
        served.process.send_signal(signal.SIGHUP)
        wait_until(lambda: up() == ["b", "d"])
        wait_until(lambda: sessions_of_monitor(mysql) == 2)
        write("e", "e")
        served.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "the old targets stay: 2 targets are named 'e'" in served.log.read_text())
        assert up() == ["b", "d"]


def test_a_task_table_is_read_on_a_second_connection_and_left_alone_while_locked(any_mysql, tmp_path):
    with staged(any_mysql) as stage:
        stage.execute(
            "CREATE TABLE jobs (status VARCHAR(9), at TIMESTAMP, KEY (status, at))",
            "INSERT INTO jobs VALUES ('new', NOW()), ('new', NOW())",
            "GRANT SELECT ON jobs TO monitor",
        )
        name = f"{stage.schema}.jobs"
        table = {"table": name, "status_column": "status", "time_column": "at", "pending": ["new"]}
        target = {"url": any_mysql.monitor_url, "task_tables": [{**table, "interval_seconds": 1}]}
        (tmp_path / "targets.yml").write_text(json.dumps({"targets": [target]}))

        def skipped():
            return served.scrape().value("db_collector_skipped", collector=f"task_table:{name}")

        with exporter(f"--config.file={tmp_path}/targets.yml") as served:
            wait_until(lambda: served.scrape().value("db_task_table_rows", table=name) == 2)
            wait_until(lambda: sessions_of_monitor(any_mysql) == 2)
            holder = stage.session("BEGIN", "SELECT * FROM jobs")
            stage.block("ALTER TABLE jobs ADD n INT")
            wait_until(skipped, interval=0.2)
            assert served.scrape().value("db_lock_waiters", kind="metadata") == 1
            stage.run(holder, "COMMIT")
            wait_until(lambda: skipped() == 0, interval=0.2)
        stage.execute("REVOKE SELECT ON jobs FROM monitor")


def test_prometheus_discovers_200_targets_and_splits_them_between_two_exporters(mysql, tmp_path):
    def job(shard, served):
        return {
            "job_name": f"poolwatch-{shard}",
            "http_sd_configs": [{"url": f"{served.url}/sd"}],
            "relabel_configs": [
                {"source_labels": ["__param_target"], "action": "hashmod", "modulus": 2, "target_label": "__tmp_shard"},
                {"source_labels": ["__tmp_shard"], "action": "keep", "regex": str(shard)},
            ],
        }

    with (
        fleet_file(mysql, tmp_path) as config,
        exporter(f"--config.file={config}") as first,
        exporter(f"--config.file={config}") as second,
    ):
        assert len(json.loads(get(first.url + "/sd"))) == 200
        settings = {"global": {"scrape_interval": "5s"}, "scrape_configs": [job(0, first), job(1, second)]}
        with prometheus_server(settings) as prometheus:

            def counts():
                return [len(prometheus.query(f"poolwatch_db_up == {value}")) for value in (1, 0)]

            wait_until(lambda: counts() == [180, 20], timeout=120, interval=0.5)
            series = [one["metric"] for one in prometheus.query("poolwatch_db_up")]
            assert not prometheus.query("up == 0")
        assert sessions_of_monitor(mysql) == 180  # Neither exporter touches the other's share.
    assert len({one["target"] for one in series}) == 200
    assert 70 < sum(one["job"] == "poolwatch-0" for one in series) < 130
    assert all(one["instance"] == one["target"] and one["database"].startswith("db") for one in series)
