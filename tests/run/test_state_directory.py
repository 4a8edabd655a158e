"""The files that processes share: churn, damage, many readers, and a full disk."""

import os
import random
import sys
import threading
from dataclasses import replace
from unittest import mock

import pytest

from poolwatch.model.application import ApplicationSnapshot, ExecutorSnapshot, OperationSnapshot, ProcessSnapshot
from poolwatch.model.labels import MAX_NAMES, OTHER
from poolwatch.prefork import directory
from poolwatch.prefork.record import Record, encode
from poolwatch.prefork.store import Store
from poolwatch.prefork.worker_file import WorkerFile
from tests.run.services import assert_none_fell, finished, in_namespaces, script, under_run
from tests.servers.processes import wait_until


class Ending(WorkerFile):
    """Stands for another process, which ends when its file is closed."""

    def after_fork(self):
        with mock.patch("poolwatch.prefork.worker_file.birth", return_value=""):
            super().after_fork()


def jobs(submitted, **fields):
    pool = ExecutorSnapshot("jobs", 1, submitted=submitted, **fields)
    return encode(Record(ApplicationSnapshot((pool,), processes=(ProcessSnapshot("", 1, read_at=1.0),))))


def worker(folder, record):
    file = Ending(str(folder))
    file.write(record)
    return file


def disk_use(folder):
    return sum(path.stat().st_blocks for path in folder.iterdir())


def test_a_thousand_recycled_workers_leave_exact_totals_and_no_more_on_disk(tmp_path):
    store = Store(str(tmp_path))
    for number in range(1000):
        worker(tmp_path, jobs(3, busy=1)).close()
        if number % 10 == 0:
            store.tidy()
        if number == 0:
            at_first = disk_use(tmp_path)

    (pool,) = store.snapshot().executors
    assert (pool.submitted, pool.members, pool.busy) == (3000, 0, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["archive"]
    assert disk_use(tmp_path) == at_first


def test_readers_that_race_with_writers_and_with_each_other_never_see_a_total_fall_or_overshoot(tmp_path):
    written, faults, done = 0, [], threading.Event()

    def read():
        store, last = Store(str(tmp_path)), (0, 0.0)
        while not done.is_set():
            for pool in store.snapshot().executors:
                if not last[0] <= pool.submitted <= written or pool.busy_seconds < last[1]:
                    faults.append((last, pool.submitted, pool.busy_seconds, written))
                last = pool.submitted, pool.busy_seconds

    readers = [threading.Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    chance, live = random.Random(1), {}
    for _ in range(1500):
        if len(live) < 4:
            live[Ending(str(tmp_path))] = 0
        file = chance.choice(list(live))
        written += 1
        live[file] += 1
        padding = {"x" * chance.randrange(9000): 1}
        file.write(jobs(live[file], busy_seconds=live[file] * 0.1, workers_waiting_for=padding))
        if chance.random() < 0.2:
            file.close()
            del live[file]
    done.set()
    for reader in readers:
        reader.join()
    for file in live:
        file.close()

    assert faults == []
    assert Store(str(tmp_path)).snapshot().executors[0].submitted == 1500


def test_a_worker_killed_at_any_point_of_a_write_leaves_its_previous_record(tmp_path, monkeypatch):
    file, pwrite = worker(tmp_path, jobs(1)), os.pwrite

    def killed_halfway(descriptor, data, offset):
        pwrite(descriptor, data[: len(data) // 2], offset)
        raise InterruptedError

    for submitted in range(2, 8):
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", killed_halfway)
            with pytest.raises(InterruptedError):
                file.write(jobs(99, workers_waiting_for={"y" * 100 * (submitted % 3): 1}))
        assert Store(str(tmp_path)).snapshot().executors[0].submitted == submitted - 1
        file.write(jobs(submitted))
    file.close()


@pytest.mark.parametrize("damage", [b"\x80\x04garbage", b'{"application":{"executors":[{"name":7}]}}'])
def test_a_record_that_cannot_be_read_keeps_the_totals_before_it_and_goes_stale(damage, tmp_path):
    store, file = Store(str(tmp_path)), worker(tmp_path, jobs(5))
    before = store.snapshot()

    file.write(damage)

    after = store.snapshot()
    assert after.executors == before.executors
    assert after.processes[0].read_at == 1.0
    file.close()


def test_a_key_that_is_not_valid_text_does_not_cost_the_whole_record(tmp_path):
    export = OperationSnapshot("export", 1, repeats={"bad \udcff": 4})
    file = worker(tmp_path, encode(Record(ApplicationSnapshot(operations=(export,)))))

    assert Store(str(tmp_path)).snapshot().operations == (replace(export, repeats={"bad ?": 4}),)
    file.close()


def test_names_are_capped_across_workers_and_a_name_once_shown_stays(tmp_path):
    def with_names(prefix):
        pools = tuple(ExecutorSnapshot(f"{prefix}{number}", 1, submitted=1) for number in range(MAX_NAMES - 100))
        return worker(tmp_path, encode(Record(ApplicationSnapshot(pools))))

    def submitted():
        return {pool.name: pool.submitted for pool in Store(str(tmp_path)).snapshot().executors}

    files = [with_names("z")]
    first = submitted()
    files.append(with_names("a"))
    second = submitted()
    for file in files:
        file.close()

    assert first.items() <= second.items()
    assert (len(second), second[OTHER], sum(second.values())) == (MAX_NAMES + 1, 300, 800)
    assert submitted() == submitted() == second


def test_a_directory_that_others_can_enter_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    os.chmod(directory.create_or_find(1), 0o755)
    (tmp_path / "link").symlink_to(directory.create())

    for use in (lambda: directory.create_or_find(1), lambda: Store(str(tmp_path / "link")).snapshot()):
        with pytest.raises(PermissionError, match="private"):
            use()


def on_small_disk(folder, options):
    folder.mkdir()
    mount = f'mount -t tmpfs -o {options} none "$0" && TMPDIR="$0" exec "$@"'
    return (*in_namespaces("--mount"), "sh", "-c", mount, folder)


@pytest.mark.parametrize("runs_out_of", ["blocks", "files"])
def test_a_full_disk_shows_as_staleness_harms_nothing_and_heals(runs_out_of, tmp_path):
    source = f"""
        import contextlib, glob, itertools, os, time
        from concurrent.futures import ThreadPoolExecutor
        def wait_for(gate):
            while not os.path.exists(gate): time.sleep(0.02)
        pool = ThreadPoolExecutor(1, "jobs")
        pool.submit(int).result()
        wait_for("fill")
        with contextlib.suppress(OSError):
            for number in itertools.count():
                with open(f"disk/filler{{number}}", "wb", 0) as file:
                    while {runs_out_of == "blocks"}: file.write(bytes(4096))
        if not os.fork():
            pool = ThreadPoolExecutor(1, "jobs")
            pool.submit(int).result()
            time.sleep(600)
        wait_for("empty")
        for path in glob.glob("disk/filler*"): os.unlink(path)
        time.sleep(600)
    """
    with script(tmp_path, source, prefix=on_small_disk(tmp_path / "disk", "size=256k,nr_inodes=32")) as program:
        before = program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total") == 1)
        program.release("fill")
        wait_until(lambda: "No space left" in program.log)
        assert_none_fell(before, program.scrape_until(lambda seen: seen.value("process_staleness_seconds") > 1.5))

        program.release("empty")

        program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total") == 2)
        program.scrape_until(lambda seen: seen.value("process_staleness_seconds") < 1)
    assert len(program.log.splitlines()) <= 2  # Once by each process, at most.


def test_with_no_state_directory_the_program_still_runs(tmp_path):
    source = (
        "import sys, tempfile; from poolwatch.cli.main import main; tempfile.tempdir = sys.argv[1]; main(sys.argv[2:])"
    )

    done = finished([sys.executable, "-c", source, tmp_path / "missing", *under_run()[3:], "echo", "ran"], tmp_path)

    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "runs unwatched" in done.stderr
