import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from poolwatch.demo.scenes import SCENES
from tests.servers.exporter import POOLWATCH
from tests.servers.http import scrape
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.processes import running, wait_until

DEMO = (*POOLWATCH, "demo", "--web.listen-address=127.0.0.1:0")


@contextmanager
def demo(tmp_path, *arguments, stop=signal.SIGINT):
    """Yields the URL that it printed. Afterwards it must have stopped cleanly, and left no file."""
    log, files = tmp_path / "log", tmp_path / "files"
    files.mkdir()
    with running([*DEMO, *arguments], log, stop=stop, env={**os.environ, "TMPDIR": str(files)}) as process:

        def metrics_url():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://\S+/metrics", log.read_text())

        yield wait_until(metrics_url, timeout=90)[0]
    assert (process.returncode, list(files.iterdir())) == (0, []), log.read_text()
    assert "Traceback" not in log.read_text()


def refusal(*arguments):
    result = subprocess.run([*DEMO, *arguments], capture_output=True, text=True, timeout=90)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_with_no_arguments_real_work_flows_through_every_link_until_ctrl_c(tmp_path):
    with demo(tmp_path) as url:
        wait_until(lambda: (scrape(url).value("executor_tasks_finished_total", pool="web", outcome="ok") or 0) > 20)
        metrics = scrape(url)
    assert metrics.value("connection_pool_hold_seconds_count", pool="main") > 20
    assert metrics.value("operation_finished_total", operation="show_order", outcome="ok") > 0
    assert metrics.value("executor_tasks_finished_total", pool="web", outcome="error") == 0


def test_the_lock_incident_shows_its_root_and_drops_its_database_when_stopped_in_the_thick_of_it(tmp_path, mysql):
    arguments = ("--incident=metadata-lock", f"--db=mysql://root@127.0.0.1:{mysql.port}")
    before = mysql.execute("SHOW DATABASES")
    with demo(tmp_path, *arguments, stop=signal.SIGTERM) as url:
        wait_until(lambda: scrape(url).value("connection_pool_in_use", pool="main") == 50, timeout=90, interval=0.5)
        wait_until(lambda: scrape(url).value("db_root_blockers", table="orders", state="idle_in_transaction") == 1)
    assert mysql.execute("SHOW DATABASES") == before


def test_it_lists_every_scene():
    listed = subprocess.run([*DEMO, "--list"], capture_output=True, text=True, check=True).stdout
    assert [line.split()[0] for line in listed.splitlines()] == list(SCENES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--incident=nope"], "choose from healthy, metadata-lock"),
        (["--incident=metadata-lock"], "metadata-lock needs --db"),
        (["--db=a=mysql://u@db.invalid", "--db=b=mysql://u@db.invalid"], "takes one database"),
    ],
)
def test_bad_arguments_get_one_line_that_names_the_cause(arguments, cause):
    assert cause in refusal(*arguments)


def test_an_account_that_may_not_create_a_database_is_told_so_without_its_password(mysql):
    line = refusal("--incident=metadata-lock", f"--db={mysql.monitor_url}")
    assert re.search("could not CREATE DATABASE .*Access denied", line)
    assert MONITOR_PASSWORD not in line


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in refusal(f"--web.listen-address={address}")
