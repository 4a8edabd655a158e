"""What every way of installing poolwatch must be able to do."""

import subprocess
from contextlib import contextmanager

from tests.servers.http import get, scrape
from tests.servers.processes import running, wait_until
from tests.staging.mysql import staged


def output_of(*command, **options):
    """Both of its streams. It must succeed."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def assets_in(folder):
    paths = [*folder.glob("alert_rules/*.yml"), *folder.glob("dashboards/*.json")]
    assert paths
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@contextmanager
def serving(command, port, log, **options):
    """Yields the process, once something listens on that loopback port."""
    with running(command, log, **options) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return f"127.0.0.1:{port}" in log.read_text()

        wait_until(listening, timeout=120)
        yield process


def assert_names_the_root_blocker(port, mysql):
    url = f"http://127.0.0.1:{port}"
    with staged(mysql) as stage:
        scene = stage.pile_up(readers=5)

        def shows_the_pile_up():  # A scrape may share a read that began just before it, such as the one at start-up.
            seen = scrape(f"{url}/metrics")
            return seen.value("db_table_lock_waiters", target="main", table="orders") == 6 and seen

        metrics = wait_until(shows_the_pile_up, interval=0.2)
        assert [metrics.value("db_root_blocker_session_id", table="orders")] == scene.holders
    assert "poolwatch" in get(f"{url}/")


def relocated(arguments, files, folder):
    """Write a deployment's files into a folder. Returns its arguments; they and the files refer to the new places."""

    def moved(text):
        for path in files:
            text = text.replace(str(path), str(folder / path.name))
        return text

    for path, text in files.items():
        (folder / path.name).write_text(moved(text))
    return list(map(moved, arguments))
